import bz2
import gzip
import lzma
import os
import re
import struct
import time
import tracemalloc
import zlib
from collections import Counter
from compression import zstd
from pathlib import Path
from threading import Event

import pytest

from tests.packets import block, enhanced, ethernet, interface, pcap, pcapng, section
from tests.sources.packets.samples import V4, contents, read
from vedette.errors import VedetteError
from vedette.sources.inputs import in_memory, open_streams
from vedette.sources.packets import Decoder, read_frames

FRAME = ethernet(V4)
TWO = [(1_700_000_000.25, FRAME), (5.000001, FRAME + b"x")]
TWO_READ = [(1_700_000_000_250_000, FRAME, 59, 1), (5_000_001, FRAME + b"x", 60, 1)]
MANY = [(n, FRAME + n.to_bytes(3)) for n in range(30_000)]


def stream_of(path):
    return next(open_streams([Path(path)]))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("nanoseconds", [False, True])
def test_pcap_in_each_byte_order_and_resolution(order, nanoseconds):
    assert read(pcap(TWO, order=order, nanoseconds=nanoseconds)) == TWO_READ


def test_kuznetzovs_longer_records_and_check_sequence_bits():
    header = struct.pack("<IHH8xII", 0xA1B2CD34, 2, 4, 65535, 0x24000001)
    record = struct.pack("<4I8x", 5, 1, 59, 70) + FRAME
    assert read(header + record * 2) == [(5_000_001, FRAME, 70, 1)] * 2


def test_captures_joined_with_cat_are_read_in_turn():
    assert read(pcap(TWO) + pcap(TWO, nanoseconds=True, link_type=113))[1:3] == [
        TWO_READ[1],
        (*TWO_READ[0][:3], 113),
    ]


@pytest.mark.parametrize("order", "<>")
def test_pcapng_interfaces_keep_their_own_link_type_and_clock(order):
    capture = [
        section(order),
        interface(1, resolution=9, snap_bytes=41, order=order),
        interface(101, resolution=0x80 | 10, offset_s=-100, order=order),
        block(0x0BAD, bytes(3_000_000), order),
        enhanced(1_700_000_000_123_456_789, FRAME, order=order),
        enhanced(200 * 1024 + 512, V4.data, number=1, order=order),
        block(3, struct.pack(order + "I", 59) + FRAME[:41], order),
        block(2, struct.pack(order + "HH4I", 1, 9, 0, 300 * 1024, 45, 45) + V4.data, order),
        section(),
        interface(113, resolution=0),
        enhanced(2**64 - 1, FRAME),
    ]
    assert read(b"".join(capture)) == [
        (1_700_000_000_123_456, FRAME, 59, 1),
        (100_500_000, V4.data, 45, 101),
        (100_500_000, FRAME[:41], 59, 1),
        (200_000_000, V4.data, 45, 101),
        (2**33 * 10**6, FRAME, 59, 113),
    ]


@pytest.mark.parametrize("write", [pcap, pcapng])
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1), zstd.compress])
def test_batches_are_numbered_and_lose_nothing_between_buffers(write, pack, tmp_path):
    (tmp_path / "c").write_bytes(pack(write(MANY)))
    found, counts = [], Counter()
    for frames in read_frames(stream_of(tmp_path / "c"), Event(), counts):
        assert frames.first_number == len(found)
        assert len(frames.index) <= 8192
        found += [(time_us // 10**6, frame) for time_us, frame, _, _ in contents(frames)]
    assert (found, counts) == (MANY, {"packets": 30_000})


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_capture_cut_anywhere_in_a_packet_yields_what_came_before(write, caplog):
    whole, first = write(TWO), len(write(TWO[:1]))
    for size in range(first + 1, len(whole)):
        caplog.clear()
        assert read(whole[:size], counts := Counter()) == TWO_READ[:1]
        assert f"c.pcap: is cut short at byte {first}, after 1 packet;" in caplog.text
        assert counts["cut_captures"] == 1


@pytest.mark.parametrize(
    ("pack", "unpacker"),
    [
        (gzip.compress, lambda: zlib.decompressobj(31)),
        (lambda data: lzma.compress(data, preset=0), lzma.LZMADecompressor),
        (lambda data: bz2.compress(data, 1), bz2.BZ2Decompressor),
        (zstd.compress, zstd.ZstdDecompressor),
    ],
)
def test_a_cut_compressed_stream_yields_all_that_can_be_unpacked(pack, unpacker, caplog):
    packed = pack(pcap(MANY[:8000]))
    cut = packed[: len(packed) * 2 // 3]
    recoverable = (len(unpacker().decompress(cut)) - 24) // (16 + 62)
    assert 0 < len(read(cut)) == recoverable
    assert "is cut short" in caplog.text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"a,b\n1,2\n", "is not a pcap or pcapng capture: it starts with 61 2c 62 0a"),
        (b"a", "is not a pcap or pcapng capture"),
        (pcap([])[:20], "is cut short inside its header"),
        (section()[:20], "is cut short inside its header"),
        (pcap(TWO, link_type=147), "link type 147 is not supported"),
        (pcapng(TWO, link_type=147), "link type 147 is not supported"),
        (pcap(TWO) + b"\xff" * 99, "byte 175, after 2 packets: a packet's length is given as 4,29"),
        (pcap(TWO) + bytes(99), "byte 175, after 2 packets: a packet's length is given as 0"),
        (pcapng(TWO) + bytes(99), "byte 232, after 2 packets: a block's length is impossible"),
        (pcapng(TWO)[:-1] + b"\1", "byte 140, after 1 packet: a block's two lengths differ"),
        (section() + enhanced(0, FRAME), "an interface that was not described"),
        (pcapng([]) + block(6, struct.pack("<5I", 0, 0, 0, 9, 9)), "does not fit its block"),
        (b"\n\r\r\n" + bytes(40), "no byte-order mark"),
        (section()[:12] + b"\2" + section()[13:], "version 2.0 is unknown"),
        (section() + interface(resolution=99), "clock is too fine"),
        (gzip.compress(pcap(TWO))[:-8] + bytes(8), "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_place_and_cause(data, message):
    with pytest.raises(VedetteError, match=f"^c.pcap: .*{re.escape(message)}"):
        read(data)


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_packet_may_have_a_mebibyte_and_no_more(write):
    assert len(read(write([(1, bytes(2**20))]))) == 1
    with pytest.raises(VedetteError, match="limit of 1 MiB"):
        read(write([(1, bytes(2**20 + 1))]))


def test_a_block_may_have_64_mebibytes_and_a_longer_one_is_refused_by_its_header():
    assert len(read(pcapng(TWO) + block(99, bytes(2**26 - 12)) + enhanced(0, FRAME))) == 3
    with pytest.raises(VedetteError, match=r"after 2 packets: .* limit of 64 MiB"):
        read(pcapng(TWO) + struct.pack("<3I", 99, 2**26 + 4, 0))


def test_a_section_may_have_65_536_interfaces():
    with pytest.raises(VedetteError, match=r"after 1 packet: .* more than 65,536 interfaces"):
        read(section() + interface() * 2**16 + enhanced(0, FRAME) + interface())


def test_packets_before_the_damage_come_first():
    batches = read_frames(in_memory("c", pcap(TWO) + b"\xff" * 99), Event(), Counter())
    assert contents(next(batches)) == TWO_READ
    with pytest.raises(VedetteError):
        next(batches)


@pytest.mark.parametrize(
    ("data", "frames", "message"),
    [
        (pcap([]), 0, "holds no packets"),
        (pcapng([]), 0, "holds no packets"),
        (pcap(TWO, link_type=253), 2, "link type 253 is Linux netlink, not IP"),
        (pcapng(TWO, link_type=147) + interface(1), 2, "link type 147 is not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sound_file_with_little_to_read_says_so(data, frames, message, caplog):
    assert len(read(data)) == frames
    assert message in caplog.text


def test_a_file_that_shrinks_while_it_is_read_is_only_cut_short(tmp_path, caplog):
    (path := tmp_path / "c").write_bytes(pcap(MANY))
    decoder = Decoder(counts := Counter())
    for frames in read_frames(stream_of(path), Event(), counts):
        os.truncate(path, 0)
        decoder.decode(frames)
    assert 0 < counts["decoded"] == counts["packets"] < len(MANY)
    assert "is cut short" in caplog.text


def test_memory_does_not_grow_with_the_capture():
    bomb = zstd.compress(pcap([])) + zstd.compress(pcap([(1, bytes(60_000))] * 100)[24:]) * 30
    read(pcap(TWO))
    tracemalloc.start()
    frames = sum(len(f.index) for f in read_frames(in_memory("c", bomb), Event(), Counter()))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert frames == 3000
    assert peak_bytes < 16 << 20


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_pipe_flows_as_it_arrives_and_stops_while_quiet(write, caplog):
    (near, far), stop, data = os.pipe(), Event(), write(TWO)
    os.write(far, data[:-10])
    batches = read_frames(stream_of(f"/dev/fd/{near}"), stop, Counter())
    assert contents(next(f for f in batches if len(f.index))) == TWO_READ[:1]
    started = time.monotonic()
    assert contents(next(batches)) == []
    assert time.monotonic() - started < 2
    os.write(far, data[-10:])
    stop.set()
    assert [frame for frames in batches for frame in contents(frames)] == TWO_READ[1:]
    assert not caplog.text
    os.close(near)
    os.close(far)


def test_every_public_sample_has_the_packets_that_capinfos_counts(shared):
    folder = shared / "captures" / "formats"
    listed = re.findall(r"^(\S+)\n.*\n +(\d+) packets", (folder / "SOURCE.txt").read_text(), re.M)
    assert len(listed) > 90
    for name, packets in listed:
        decoder = Decoder(counts := Counter())
        for frames in read_frames(stream_of(folder / name), Event(), counts):
            decoder.decode(frames)
        assert counts.pop("packets") == int(packets) == counts.total(), name
        assert not any(cause.startswith("malformed") for cause in counts), name
