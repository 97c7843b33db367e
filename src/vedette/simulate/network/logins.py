"""How logging in looks on the wire, for people, scripts and password guessers alike."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Login:
    """Scripts of message sizes: above 0 from the client, below 0 from the server."""

    ports: tuple[int, ...]
    greeting: tuple[int, ...]
    attempt: tuple[int, ...]  # ends with the server's verdict
    most_attempts: int  # on one connection
    welcome: tuple[int, ...]  # what follows success


SSH = Login(
    (22, 22, 22, 22, 2222),
    (28, -36, 1100, -950, 70, -650, 16, 48, -48, 68, -56),
    (92, -60),
    6,
    (450, -330, 700, -28, 112, -650, -44, 200, -110),
)
# OpenSSH's own client has used a post-quantum key exchange since 9.0.
OPENSSH = replace(SSH, greeting=(40, -40, 1560, -1110, 1210, -1560, 16, 44, -44, 68, -52))
TELNET = Login(
    (23, 23, 2323), (-12, 12, -15, 9, -30), (7, -7, -10, 9, -2, -28), 4, (-400, 12, -200)
)
FTP = Login((21,), (-35,), (13, -34, 15, -22), 3, (6, -19, 6, -130, 8, -31, 6, -50, 20, -70, -24))
MAIL = Login((110, 143, 25, 587), (-70, 16, -160), (18, -18, 22, -45), 3, (20, -300, 30, -900))
MQTT = Login((1883,), (), (30, -4), 1, (70, 2))
RDP = Login(
    (3389,), (45, -19, 200, -1100, 320, -51), (90, -300, 600, -45), 1, (500, -900, 900, -7000)
)
VNC = Login((5900,), (-12, 12, -2, 1), (-16, 16, -30), 1, (1, -50, 120, -9000))
