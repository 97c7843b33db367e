"""Finds the AVTP frames in a batch, whatever their tags, checksum or link type."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from threading import Event

import numpy as np

from vedette.graph import Array, Input
from vedette.sources.avtp import layout
from vedette.sources.inputs import Stream
from vedette.sources.packets import Frames, read_frames
from vedette.sources.packets.layout import LINK_ETHERNET

INPUTS = tuple(Input(f"byte_{position}") for position in range(layout.HEADER_BYTES))
FRAMES_AT_ONCE = 16_384  # a capture's own batches are too small to work on one by one

# Where each link type has the source address, the type and the payload. Two are Linux's "any".
_LINKS = {LINK_ETHERNET: (6, 12, 14), 113: (6, 14, 16), 276: (12, 0, 20)}
_LINK_TYPES, _LINK_PLACES = np.array([*_LINKS])[:, np.newaxis], np.array([*_LINKS.values()]).T
_TAG_TYPES = np.array(layout.TAG_TYPES, np.uint16)[:, np.newaxis]
_ADDRESS_AS_ID = 256 ** np.arange(7, 1, -1, dtype=np.uint64)  # the top six bytes of eight
_TAG_CONTROL = slice(14, 16)
_FRAMES_PEEKED = 50_000


@dataclass(frozen=True)
class AvtpFrames:
    """`headers` always have one VLAN tag: the innermost, or one of zeros."""

    headers: Array
    time_us: Array
    numbers: Array  # among all the input's frames, from 0
    # Where each frame's AVTP part starts and ends in the data of the batch it came from.
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.headers)

    @staticmethod
    def joined(parts: Sequence[AvtpFrames]) -> AvtpFrames:
        columns = zip(*(vars(part).values() for part in (_NONE, *parts)), strict=True)
        return AvtpFrames(*map(np.concatenate, columns))

    def of_streams(self) -> AvtpFrames:
        kept = self.is_stream
        return self if kept.all() else AvtpFrames(*(each[kept] for each in vars(self).values()))

    @property
    def is_stream(self) -> Array:
        """The others, such as AVDECC and MAAP, have no counters where a stream has them."""
        subtypes, flags = self.headers[:, layout.SUBTYPE : layout.FLAGS + 1].T.copy()
        return _carries_a_stream(subtypes) & (flags & layout.VERSION == 0)


_NONE = AvtpFrames(np.zeros((0, layout.HEADER_BYTES), np.uint8), *np.zeros((4, 0), np.int64))


def _carries_a_stream(subtypes: Array) -> Array:
    return (subtypes < layout.FIRST_CONTROL) & (subtypes != layout.ENCRYPTED)


def stream_ids(headers: Array) -> Array:
    """A frame that says it has no valid id goes by its source address."""
    ids = headers[:, layout.STREAM_ID].view(">u8")[:, 0].astype(np.uint64)
    unnamed = np.flatnonzero(headers[:, layout.FLAGS] < layout.STREAM_ID_VALID)
    ids[unnamed] = headers[unnamed, layout.SOURCE] @ _ADDRESS_AS_ID
    return ids


def rows_by_stream(headers: Array) -> list[tuple[int, Array]]:
    ids = stream_ids(headers)
    order = np.argsort(ids, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)
    return [(int(ids[rows[0]]), rows) for rows in parts if len(rows)]


def _bytes_at(data: Array, starts: Array, width: int) -> Array:
    """A row for each start, with zeros beyond either end of the data."""
    first, last = int(starts.min()), int(starts.max()) + width
    if first < 0 or last > len(data):
        data = np.pad(data[max(first, 0) : last], (max(-first, 0), max(last - len(data), 0)))
        starts = starts - first
    rows = np.ndarray(len(data) - width + 1, (np.void, width), data, strides=(1,))
    return rows[starts].view(np.uint8).reshape(-1, width)


def _word_at(data: Array, starts: Array) -> Array:
    return _bytes_at(data, starts, 2).view(">u2")[:, 0].astype(np.uint16)


def _locate(frames: Frames) -> tuple[Array, Array, Array, Array]:
    """For each frame: whether it is AVTP, whether it is tagged, and where it has its source address
    and its payload."""
    index, links = frames.index, frames.index["link_type"]
    links = links[:1] if (links == links[0]).all() else links
    places = _LINK_PLACES @ (links == _LINK_TYPES)  # zeros for any other link type
    sources, types, starts = places + index["offset"]
    types, is_tagged = _word_at(frames.data, types), np.zeros(len(index), bool)
    for _ in range(layout.MOST_TAGS):
        if (is_tag := (types == _TAG_TYPES).any(axis=0)).any():
            types = np.where(is_tag, _word_at(frames.data, starts + 2), types)
            starts, is_tagged = starts + layout.TAG_BYTES * is_tag, is_tagged | is_tag
    return (places[-1] > 0) & (types == layout.ETHER_TYPE), is_tagged, sources, starts


def _as_version_0(headers: Array, data: Array, starts: Array, sizes: Array) -> None:
    """Rewrites version 1's headers in place, less CRF's, which has a layout of its own."""
    rows = np.flatnonzero(headers[:, layout.FLAGS] & layout.VERSION == layout.VERSION_1)
    subtypes, places = headers[rows, layout.SUBTYPE], np.array(layout.AS_VERSION_0)
    if len(rows := rows[_carries_a_stream(subtypes) & (subtypes != layout.CRF)]):
        whole = _bytes_at(data, starts[rows], places[-1] + 1)
        headers[rows, layout.SUBTYPE :] = whole[:, places] * (places < sizes[rows, np.newaxis])
        headers[rows, layout.FLAGS] -= layout.VERSION_1


def find_avtp(frames: Frames, counts: Counter[str]) -> AvtpFrames:
    data, index = frames.data, frames.index
    if not len(index):
        return _NONE
    is_avtp, is_tagged, sources, starts = _locate(frames)
    sizes = index["offset"] + index["captured_bytes"] - starts
    rows = np.flatnonzero(is_avtp & (sizes >= layout.STREAM_ID.stop - layout.SUBTYPE))
    if cut := np.count_nonzero(is_avtp & (sizes >= 0)) - len(rows):
        counts["malformed_avtp"] += int(cut)
    if not len(rows):
        return _NONE
    starts, sizes = starts[rows], sizes[rows]

    # Ethernet with one tag is laid out already. Other frames get their first 18 bytes rebuilt.
    headers = _bytes_at(data, starts - layout.SUBTYPE, layout.HEADER_BYTES)
    is_ethernet = index["link_type"][rows] == LINK_ETHERNET
    has_one_tag = starts - index["offset"][rows] == layout.SUBTYPE
    if len(odd := np.flatnonzero(~(is_ethernet & has_one_tag))):
        addresses = _bytes_at(data, sources[rows[odd]] - layout.SOURCE.start, layout.SOURCE.stop)
        addresses[~is_ethernet[odd], layout.DESTINATION] = 0
        headers[odd, : layout.SOURCE.stop] = addresses
        headers[odd, _TAG_CONTROL] *= is_tagged[rows[odd], np.newaxis]
    tag_and_type = headers[:, layout.TAG_AND_TYPE].view(">u2")
    tag_and_type[:, 0], tag_and_type[:, -1] = layout.VLAN_TYPE, layout.ETHER_TYPE
    if len(short := np.flatnonzero(sizes < layout.HEADER_BYTES - layout.SUBTYPE)):
        headers[short] *= np.arange(layout.HEADER_BYTES) < layout.SUBTYPE + sizes[short, np.newaxis]
    _as_version_0(headers, data, starts, sizes)
    return AvtpFrames(
        headers, index["time_us"][rows], frames.first_number + rows, starts, starts + sizes
    )


def holds_avtp(stream: Stream) -> bool:
    """Whether a capture has an AVTP stream near its start. This reads it, so give no pipe."""
    with closing(read_frames(stream, Event(), Counter())) as batches:  # type: ignore[type-var]
        for frames in batches:
            if find_avtp(frames, Counter()).is_stream.any():
                return True
            if frames.first_number >= _FRAMES_PEEKED:
                break
    return False
