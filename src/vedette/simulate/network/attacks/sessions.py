"""Attacks that complete their connections: holding them open, and guessing passwords."""

import numpy as np

from vedette.simulate.network import logins, tcp
from vedette.simulate.network.flows import start
from vedette.simulate.network.scene import HOSTILE, Rule, Scene
from vedette.sources.packets.layout import TCP

CONNECTION_EXHAUSTION, PASSWORD_GUESSING = "connection exhaustion", "password guessing"
# The port, and what is said before the connection is left hanging.
_STALLS = (
    *((80, (20, 170)), (80, (230,)), (8080, (300,)), (80, (350, 20))),  # slowloris, slow POST
    (443, (517, -3000, 100, 200)),
    *((1883, (25, -4)), (1883, (40, -4))),  # SlowITe
    *((80, (0,)), (443, (0,)), (22, (-30,)), (502, (0,)), (554, (0,))),  # connect and say nothing
)
_GUESSED = (
    *[logins.SSH] * 5,
    logins.OPENSSH,
    *[logins.TELNET] * 3,
    *[logins.FTP] * 2,
    logins.RDP,
    logins.VNC,
)


def connection_exhaustion(scene: Scene) -> Rule:
    count, source = scene.count(150, 2000, 10), scene.intruder
    is_shared = count > 600 and scene.chance(0.3)
    sources = scene.botnet(scene.count(2, 4), count) if is_shared else source
    port, script = scene.pick(*_STALLS)
    any_port = round(scene.spread(1024, 50_000))
    port = scene.pick(port, port, scene.door, scene.door, scene.door, any_port)
    times = scene.arrivals(count, scene.spread(8, 10_000))
    flows = start(scene, TCP, times, sources, scene.server, port)
    # The server stops accepting once its table is full.
    accepted = np.arange(count) < count * scene.pick(1, 1, scene.random.uniform(0.6, 1))
    tcp.unanswered(flows[~accepted])
    held = tcp.connect(flows[accepted])
    held = tcp.talk(held, tcp.vary(held, script, 0.03), scene.spread(1e-4, 0.3))
    interval_s = scene.spread(5, 60)
    held = tcp.talk(held, [scene.spread(2, 40)] * scene.pick(1, 2), interval_s)
    tcp.close(held.some(scene.pick(0, 1)).after(interval_s + times[-1]))
    return Rule(CONNECTION_EXHAUSTION, HOSTILE if is_shared else source, scene.server, TCP, port)


def password_guessing(scene: Scene) -> Rule:
    """Workers that each connect, fail once or until thrown out, and connect again.

    Hydra runs 4 to 64 of them, patator 10, and Mirai one for each host.
    """
    at_the_door = [each for each in _GUESSED if scene.door in each.ports]
    login = scene.pick(*(at_the_door or _GUESSED))
    port = scene.door if scene.door in login.ports else scene.pick(*login.ports)
    attempts = scene.pick(1, login.most_attempts, min(3, login.most_attempts))
    script = login.greeting + login.attempt * attempts
    is_verdict = np.zeros(len(script), bool)
    is_verdict[len(login.greeting) + len(login.attempt) - 1 :: len(login.attempt)] = True
    penalty_s, workers = scene.pick(0.005, 0.1, 1, 2, 3), scene.pick(1, 1, 4, 4, 10, 16, 16, 32)
    cycle_s = min(attempts * penalty_s + scene.spread(0.05, 2), 3 * workers)
    rounds = -(-scene.count(40, 300, 2 * len(script)) // workers)
    times = scene.rounds(workers, rounds, cycle_s, scene.spread(1e-4, cycle_s / workers))
    flows = tcp.connect(start(scene, TCP, times, scene.intruder, scene.server, port))
    # Past its limit of logins under way, a server hangs up after the first words.
    dropped, flows = flows.split(scene.pick(0, 0, 0.3) * (workers > 10))
    tcp.close(tcp.talk(dropped, script[:2]), by_server=1)
    pauses_s = is_verdict * penalty_s + scene.spread(1e-4, 0.02)
    pauses_s[len(login.greeting)] += scene.pick(0, 0, 0, scene.spread(0.1, 6))  # awaiting a prompt
    tcp.close(tcp.talk(flows, tcp.vary(flows, script, scene.pick(0, 0.1)), pauses_s), by_server=0.5)
    return Rule(PASSWORD_GUESSING, scene.intruder, scene.server, TCP, port)
