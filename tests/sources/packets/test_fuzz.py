"""The decoder sees each frame as an array of its own, so the bounds checks end where it does."""

import contextlib
from collections import Counter
from threading import Event

import numpy as np
import pytest

from tests.packets import Layer, arp, block, ethernet, icmp, interface, ip, pcap, pcapng, udp
from tests.sources.packets.samples import LINKS, TUNNELS, V4, V6, batch
from vedette.errors import VedetteError
from vedette.sources.inputs import open_streams
from vedette.sources.packets import Decoder, Frames, read_frames
from vedette.sources.packets.layout import BATCH_FRAMES
from vedette.sources.packets.outcomes import COUNTERS

OTHERS = [
    V6,
    Layer(0x22F0, bytes(50)),
    arp("10.0.0.1", "10.0.0.2"),
    ip("10.0.0.1", "10.0.0.2", icmp()),
    ip("::1", "::2", udp(1, 2, bytes(16)), more=True),
    ip("::1", "::2", Layer(0, b"\x2b" + bytes(7) + b"\x06\1" + bytes(40))),
]
SEEDS = [*LINKS.values(), *((1, f) for f in (*TUNNELS.values(), *map(ethernet, OTHERS)))]
TELLING_BYTES = [0, 1, 4, 6, 8, 17, 0x20, 41, 44, 0x45, 47, 0x4F, 0x60, 0x80, 0x81, 0xAA, 0xFF]


def mutate(data, random, share):
    places = random.integers(len(data), size=round(len(data) * share) + 1)
    telling, any_byte = (
        random.choice(TELLING_BYTES, len(places)),
        random.integers(256, size=len(places)),
    )
    data[places] = np.where(random.random(len(places)) < 0.5, telling, any_byte)


def test_the_bounds_checks_are_on():
    frames = batch([ethernet(V4)], 1)
    decoder = Decoder(Counter())
    decoder._first_fragments = decoder._first_fragments[:0]
    assert len(decoder.decode(frames)) == 1
    with pytest.raises(IndexError):
        decoder.decode(batch([ethernet(ip("::1", "::2", udp(1, 2), more=True))], 1))


def test_mutated_frames_stay_in_bounds_and_owe_nothing_to_their_neighbours():
    random = np.random.default_rng(1)
    link_types, frames = zip(*(SEEDS[n % len(SEEDS)] for n in range(BATCH_FRAMES)), strict=True)
    sound, counts = batch(frames, link_types), Counter()
    sizes = sound.index["captured_bytes"]
    for _ in range(150):
        data, index = sound.data.copy(), sound.index.copy()
        mutate(data, random, random.choice([0.005, 0.02, 0.1]))
        cut = np.where(random.random(len(sizes)) < 0.5, sizes, random.integers(sizes + 1))
        index["captured_bytes"] = cut
        index["wire_bytes"] = np.choose(random.integers(3, size=len(cut)), [cut, sizes, 1 << 20])
        index["link_type"][::50] = random.integers(-2, 300, len(index[::50]))
        packets = Decoder(counts).decode(Frames(data, index, 0))
        assert np.all(
            (packets["payload_bytes"] >= 0) & (packets["payload_bytes"] < packets["ip_bytes"])
        )

        place = np.arange(len(data)) - np.repeat(index["offset"], sizes)
        data[place >= np.repeat(cut, sizes)] ^= 0xFF
        assert np.array_equal(Decoder(Counter()).decode(Frames(data, index, 0)), packets)
    assert counts.total() == 150 * BATCH_FRAMES
    assert set(COUNTERS) - set(counts) <= {"malformed_tunnel_depth"}


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_mutated_files_are_read_or_refused(write, tmp_path):
    random, path = np.random.default_rng(2), tmp_path / "c"
    sound = write([(1, ethernet(V4)[:size]) for size in (59, 3, 20)])
    if write is pcapng:
        sound += interface(resolution=9, offset_s=5) + block(3, bytes(8)) + block(2, bytes(24))
    finished = 0
    for _ in range(1000):
        data = np.frombuffer(sound, np.uint8).copy()
        mutate(data, random, random.choice([0, 0.01, 0.03]))
        path.write_bytes(data[: random.choice([len(data), random.integers(len(data))])])
        with contextlib.suppress(VedetteError):
            for frames in read_frames(next(open_streams([path])), Event(), Counter()):
                for time_us, at, captured, wire, _ in frames.index.tolist():
                    assert 0 <= at <= at + captured <= len(frames.data)
                    assert captured <= wire
                    assert 0 <= time_us < 2**34 * 10**6
            finished += 1
    assert 200 < finished < 900
