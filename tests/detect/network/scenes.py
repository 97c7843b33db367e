"""Attacks written packet by packet. Each function gives step `n` as (delay, frame) pairs."""

from tests.packets import ACK, BROADCAST, FIN, PSH, RST, SYN, arp, ethernet, icmp, ip, tcp, udp

ROUTER, VICTIM, INTRUDER = "192.168.1.1", "192.168.1.20", "192.168.1.66"
ROUTER_MAC, INTRUDER_MAC = "02:00:00:00:00:01", "02:00:00:00:00:66"
START_S, HOP_S = 1_700_000_000, 0.002


def play(scene, per_s, count):
    steps = ((n / per_s + delay, frame) for n in range(count) for delay, frame in scene(n))
    return [(START_S + seconds, frame) for seconds, frame in sorted(steps, key=lambda s: s[0])]


def out(layer, src=INTRUDER, dst=VICTIM):
    return 0, ethernet(ip(src, dst, layer))


def back(layer, src=VICTIM, dst=INTRUDER):
    return HOP_S, ethernet(ip(src, dst, layer))


def stranger(n):
    return f"203.{n % 199}.{n % 251}.{1 + n % 241}"


def syn_scan(n):
    port = 1 + n * 37 % 1024
    return out(tcp(40_000, port, SYN)), back(tcp(port, 40_000, RST | ACK))


def udp_scan(n):
    return out(udp(40_000, 1 + n * 37 % 1024)), back(icmp(3, 3, bytes(28)))


def telnet_sweep(n):
    return [out(tcp(40_000, 23, SYN), dst=stranger(n))]


def ping_sweep(n):
    host = f"192.168.7.{n + 1}"
    return [out(icmp(), dst=host), *[back(icmp(0), src=host)] * (n % 20 == 0)]


def arp_sweep(n):
    return [(0, ethernet(arp(INTRUDER, f"192.168.1.{n + 1}"), dst=BROADCAST))]


def forged_syns(n):
    return out(tcp(1024 + n, 80, SYN), stranger(n)), back(
        tcp(80, 1024 + n, SYN | ACK), dst=stranger(n)
    )


def own_syns(n):
    """As hping3 sends them. Its host resets the answers."""
    ports = 1024 + n, 80
    reset = 2 * HOP_S, out(tcp(*ports, RST))[1]
    return out(tcp(*ports, SYN)), back(tcp(*ports[::-1], SYN | ACK)), reset


def one_socket_udp(n):
    return [out(udp(50_000, 8899, bytes(32)))]


def pings(n):
    return out(icmp(8, 0, bytes(56))), back(icmp(0, 0, bytes(56)))


def ntp_answers(n):
    return [out(udp(123, 80, bytes(440)), stranger(n % 300))]


def connection(n, port, messages, ends):
    """`messages` are (pause, size) pairs; a size below 0 is the server's."""
    own, now = 33_000 + n, 0
    turns = [(0, 1, SYN, 0), (0, -1, SYN | ACK, 0), (0, 1, ACK, 0)]
    for pause, size in messages:
        turns += [(pause, size, PSH | ACK, abs(size)), (0, -size, ACK, 0)]
    turns += [(0, 1, FIN | ACK, 0), (0, -1, FIN | ACK, 0), (0, 1, ACK, 0)] * ends
    for pause, way, flags, size in turns:
        now += pause + HOP_S
        send, ports = (out, (own, port)) if way > 0 else (back, (port, own))
        yield now, send(tcp(*ports, flags, bytes(size)))[1]


def slowloris(n):
    return connection(n, 80, [(0, 21), (0, 168), (15, 11), (15, 11)], ends=False)


def ssh_failures(n):
    handshake = [(0, size) for size in (24, -41, 904, -1080, 48, -500, 16, 44, -44, 60, -52)]
    return connection(n, 22, [*handshake, (0, 84), (2, -52), (0, 52)], ends=True)


def telnet_failures(n):
    return connection(
        n, 23, [(0, -12), (0, 12), (0, -21), (0, 6), (0, -16), (0, 8), (1, -26)], True
    )


def arp_poison(n):
    truth = ethernet(arp(ROUTER, VICTIM, sender_mac=ROUTER_MAC), src=ROUTER_MAC, dst=BROADCAST)
    lie = ethernet(arp(ROUTER, VICTIM, reply=True, sender_mac=INTRUDER_MAC), src=INTRUDER_MAC)
    return [*[(0, truth)] * (n == 0), (5, lie)]


def announcements(n):
    device = f"10.0.{n // 250}.{1 + n % 250}"
    packet = ip(device, "239.255.255.250", udp(1900, 1900, bytes(300)))
    return [(0, ethernet(packet, dst="01:00:5e:7f:ff:fa"))]


def address_probes(n):
    own = f"02:00:00:00:{n // 250:02x}:{n % 250:02x}"
    probe = arp("0.0.0.0", f"10.0.{n // 250}.{1 + n % 250}", sender_mac=own)
    return [(0, ethernet(probe, src=own, dst=BROADCAST))]
