"""Builders of conversations, and the rows that Vedette makes of them."""

import polars as pl

from tests.packets import ACK, FIN, PSH, SYN, ethernet, ip, pcap, tcp
from vedette.kinds import network
from vedette.sources.reading import Reading

CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
START = 1_700_000_000


def out(flags=ACK, payload=b"", *, src=CLIENT, dst=SERVER, ports=(40_000, 80), sequence=0):
    return ethernet(ip(src, dst, tcp(*ports, flags, payload, sequence=sequence)))


def back(flags=ACK, payload=b"", *, src=CLIENT, dst=SERVER, ports=(40_000, 80)):
    return out(flags, payload, src=dst, dst=src, ports=ports[::-1])


def connection(at, payload=b"hello", **ends):
    """Handshake, data each way, and a close from both sides."""
    frames = [
        out(SYN, sequence=int(at * 1000) % 2**32, **ends),
        back(SYN | ACK, **ends),
        out(**ends),
    ]
    frames += out(PSH | ACK, payload, **ends), back(PSH | ACK, b"ok", **ends)
    frames += out(FIN | ACK, **ends), back(**ends), back(FIN | ACK, **ends), out(**ends)
    return [(at + step / 1000, frame) for step, frame in enumerate(frames)]


def scan(at, ports, gap=0.001, **ends):
    return [(at + n * gap, out(SYN, ports=(55_555, port), **ends)) for n, port in enumerate(ports)]


def capture(path, timed_frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pcap((START + seconds, frame) for seconds, frame in timed_frames))
    return path


def flows_of(*paths, **settings):
    return pl.concat(network.features(Reading.of(paths, **settings)))
