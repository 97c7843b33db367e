"""Talkers, and the frames that one sends from the moment it starts."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from numpy.random import Generator

from vedette.graph import Array
from vedette.sources.avtp import layout

_NS = 1_000_000_000
_CLASS_A_INTERVAL_US = 125
_PICTURE_RATES = (5, 10, 15, 24, 25, 29.97, 30, 30, 30, 50, 60)
_AUDIO_FRAME_RATES = (750, 1000, 4000, 8000)
_MAAP_POOL = bytes.fromhex("91e0f000")
# Tag 1 and channel 31, tcode 10; then a CIP header for blocks of 6 quadlets, 8 to a source packet.
_MPEG_HEADERS = bytes.fromhex("5fa0 3f06c400 a0000000")
_BLOCKS_PER_PACKET = 8
_SYNC, _UNIT_START, _PAYLOAD, _ADAPTATION = 0x47, 0x40, 0x10, 0x20
_PAT, _PMT, _VIDEO, _SOUND = range(4)


class Format(Enum):
    MPEG_TS = layout.IEC_61883
    AUDIO = layout.AAF
    VIDEO = layout.CVF


class Stamping(Enum):
    """What a frame's timestamp follows."""

    PICTURE = "one time for a whole picture"
    PACKET = "a time for each packet"
    NONE = "always zero"


@dataclass(frozen=True)
class Talker:
    addresses: bytes  # destination and source
    stream_id: bytes
    vlan_control: int = 0x6002
    flags: int = layout.STREAM_ID_VALID | layout.MEDIA_RESTART
    format: Format = Format.MPEG_TS
    packets_per_frame: int = 2
    picture_rate: float = 30  # for audio, frames a second
    picture_packets: float = 10  # the median
    key_interval: int = 15
    key_ratio: float = 4
    jitter: float = 0  # of a picture's time, as a share of the interval between pictures
    stamping: Stamping = Stamping.PICTURE
    stamped_every: int = 1  # frames; audio in sparse mode stamps one in eight
    table_interval: int = 3  # pictures from one PAT and PMT to the next
    pids: tuple[int, ...] = (0, 0x20, 0x41, 0x42)
    has_sound: bool = False
    reorders: bool = False  # pictures are sent in decoding order, with their times of display
    first_ns: int | None = None  # where a clock that is not gPTP's starts each session


@dataclass(frozen=True)
class Traffic:
    """Frames of one length with a VLAN tag and no checksum, in the order they were captured."""

    frames: Array
    time_us: Array
    labels: Array  # indices into attacks.LABELS; 0 is benign

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: Array | slice) -> Traffic:
        return Traffic(self.frames[rows], self.time_us[rows], self.labels[rows])


def joined(*parts: Traffic) -> Traffic:
    return Traffic(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def camera(random: Generator) -> Talker:
    """MPEG-TS in the layout of the public data set, at any picture size and rate."""
    source = b"\x02" + random.bytes(5)
    return Talker(
        _MAAP_POOL + random.bytes(2) + source,
        source + bytes(2) if random.random() < 0.7 else random.bytes(8),
        picture_rate=float(random.choice(_PICTURE_RATES)),
        picture_packets=log_uniform(random, 3, 200),
        key_interval=int(random.integers(8, 61)),
        key_ratio=random.uniform(1, 8),
        jitter=float(random.choice([0, random.uniform(0, 0.5)])),
        table_interval=int(random.integers(1, 8)),
        has_sound=random.random() < 0.4,
    )


def any_talker(random: Generator) -> Talker:
    """Half are a `camera`. The others also vary what else the standard leaves open."""
    talker = camera(random)
    if random.random() < 0.5:
        return talker
    stampings = [Stamping.PICTURE] * 5 + [Stamping.PACKET] * 4 + [Stamping.NONE]
    talker = replace(
        talker,
        vlan_control=int(random.integers(2, 4) << 13 | random.integers(1, 4095)),
        flags=layout.STREAM_ID_VALID | int(random.choice([0, layout.MEDIA_RESTART])),
        format=[Format.MPEG_TS, Format.MPEG_TS, Format.AUDIO, Format.VIDEO][random.integers(4)],
        packets_per_frame=int(random.choice([1, 1, 2, 2, 3, 4, 7])),
        stamping=stampings[random.integers(len(stampings))],
        reorders=random.random() < 0.1 and talker.picture_rate > 20,
        pids=(0, *map(int, random.choice(np.arange(0x20, 0x1FFF), 3, replace=False))),
    )
    if talker.format is not Format.AUDIO:
        return talker
    rate, every = random.choice(_AUDIO_FRAME_RATES), random.choice([1, 8])
    return replace(
        talker, picture_rate=float(rate), jitter=0, reorders=False, stamped_every=int(every)
    )


def send(talker: Talker, count: int, random: Generator, first_frames: int = 0) -> Traffic:
    """A session's first frames. With `first_frames`, its first picture fills just that many."""
    per_frame = talker.packets_per_frame
    sizes = _picture_sizes(talker, count * per_frame, random)
    sizes[0] = first_frames * per_frame or sizes[0]
    picture = np.repeat(np.arange(len(sizes)), sizes)[: count * per_frame]
    place = np.arange(len(picture)) - (np.cumsum(sizes) - sizes)[picture]
    interval_ns = _NS / talker.picture_rate
    # A camera whose timing is loose also misses a picture now and then.
    missed = (random.random(len(sizes)) < talker.jitter / 25) * random.integers(1, 4, len(sizes))
    slots = np.cumsum(1 + missed)
    taken = slots + talker.jitter * random.uniform(-1, 1, len(sizes))
    spread = place / sizes[picture] * (talker.stamping is Stamping.PACKET)
    if talker.reorders and talker.stamping is Stamping.PICTURE:
        taken += np.resize([2, -1, -1], len(taken))
    clock = np.interp(picture + spread, np.arange(len(taken)), taken)
    clock_ns = (clock * interval_ns).astype(np.int64)
    clock_ns += random.integers(2**32) if talker.first_ns is None else talker.first_ns - clock_ns[0]
    clock_ns *= talker.stamping is not Stamping.NONE

    start = layout.SOURCE_TIMESTAMP.start
    frames = random.integers(
        256, size=(count, start + per_frame * layout.SOURCE_PACKET_BYTES), dtype=np.uint8
    )
    frames[:, : layout.PACKET_TAG + 2] = _common_header(talker, frames.shape[1])
    if talker.format is Format.MPEG_TS:
        frames[:, layout.PACKET_TAG : start] = np.frombuffer(_MPEG_HEADERS, np.uint8)
        packets = source_packets(frames)
        packets[..., :4] = _big_endian(clock_ns).reshape(count, per_frame, 4)
        packets[..., 4:8] = _ts_headers(talker, picture, place, sizes).reshape(count, per_frame, 4)
    else:
        stamped = slice(None, None, talker.stamped_every)
        frames[stamped, layout.TIMESTAMP] = _big_endian(clock_ns[::per_frame][stamped])
        frames[stamped, layout.FLAGS] |= talker.stamping is not Stamping.NONE
    number(frames, np.arange(count))

    # A picture leaves as a burst, a frame in each interval, once the one before it has gone.
    ready_us = (slots[picture[::per_frame]] * interval_ns / 1000).astype(np.int64)
    turns_us = np.arange(count) * _CLASS_A_INTERVAL_US
    time_us = np.maximum.accumulate(ready_us - turns_us) + turns_us
    return Traffic(frames, time_us, np.zeros(count, np.uint8))


def carries_mpeg(frames: Array) -> bool:
    return bool((frames[:1, layout.SUBTYPE] == layout.IEC_61883).all())


def source_packets(frames: Array) -> Array:
    """A view: for each frame and packet, a timestamp of four bytes and then MPEG-TS."""
    packets = frames[:, layout.SOURCE_TIMESTAMP.start :]
    return packets.reshape(len(frames), -1, layout.SOURCE_PACKET_BYTES)


def number(frames: Array, numbers: Array) -> None:
    """Set the sequence numbers, and the block counts that go with them."""
    frames[:, layout.SEQUENCE] = numbers % 256
    if carries_mpeg(frames):
        blocks = _BLOCKS_PER_PACKET * source_packets(frames).shape[1]
        frames[:, layout.BLOCK_COUNT] = numbers * blocks % 256


def _big_endian(values: Array) -> Array:
    return (values % 2**32).astype(">u4").view(np.uint8).reshape(-1, 4)


def _common_header(talker: Talker, frame_bytes: int) -> Array:
    header = np.zeros(layout.PACKET_TAG + 2, np.uint8)
    header[: layout.SOURCE.stop] = list(talker.addresses)
    words = [layout.VLAN_TYPE, talker.vlan_control, layout.ETHER_TYPE]
    header[layout.TAG_AND_TYPE] = np.array(words, ">u2").view(np.uint8)
    header[[layout.SUBTYPE, layout.FLAGS]] = talker.format.value, talker.flags
    header[layout.STREAM_ID] = list(talker.stream_id)
    header[layout.DATA_LENGTH] = divmod(frame_bytes - len(header), 256)
    return header


def _picture_sizes(talker: Talker, packets: int, random: Generator) -> Array:
    """In packets, for enough pictures. Scenes are busy or still for seconds at a time."""
    if talker.format is Format.AUDIO:
        return np.full(packets, talker.packets_per_frame)
    count = packets // 3 + 1
    scenes = random.normal(0, 0.5, count // 40 + 2)
    motion = np.interp(np.arange(count) / 40, np.arange(len(scenes)), scenes)
    sizes = talker.picture_packets * random.lognormal(motion, 0.25)
    sizes[:: talker.key_interval] *= talker.key_ratio
    sizes = np.maximum(3, sizes.astype(np.int64))
    return sizes[: np.searchsorted(np.cumsum(sizes[1:]), packets) + 2]


def _ts_headers(talker: Talker, picture: Array, place: Array, sizes: Array) -> Array:
    """ISO/IEC 13818-1, 2.4.3.2. Tables come before a picture, and sound after it."""
    tables = 2 * ((picture % talker.table_interval == 0) & (sizes[picture] > 3))
    video_end = sizes[picture] - talker.has_sound
    content = np.where(place < tables, place, np.where(place < video_end, _VIDEO, _SOUND))
    starts = (content != _VIDEO) | (place == tables)
    # A picture's first packet may carry the clock reference, and its last is padded.
    has_reference = starts & ((tables > 0) | (picture % 2 == 0))
    adapted = (content != _VIDEO) | has_reference | (place == video_end - 1)
    continuity = np.zeros(len(place), np.int64)
    for kind in (_PAT, _PMT, _VIDEO, _SOUND):
        continuity[content == kind] = np.arange((content == kind).sum()) % 16
    pid = np.array(talker.pids)[content]
    control = _PAYLOAD + _ADAPTATION * adapted + continuity
    columns = np.full(len(pid), _SYNC), _UNIT_START * starts + pid // 256, pid % 256, control
    return np.stack(columns, axis=1).astype(np.uint8)
