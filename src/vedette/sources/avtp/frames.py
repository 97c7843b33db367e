"""Finds the AVTP frames in a batch, whatever their tags, checksum or link type."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from threading import Event

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vedette.graph import Array, Input
from vedette.sources.avtp import layout
from vedette.sources.inputs import Stream
from vedette.sources.packets import Frames, read_frames
from vedette.sources.packets.layout import LINK_ETHERNET

INPUTS = tuple(Input(f"byte_{position}") for position in range(layout.HEADER_BYTES))

# Where each link type has the source address, the type and the payload. Two are Linux's "any".
_LINKS = {LINK_ETHERNET: (6, 12, 14), 113: (6, 14, 16), 276: (12, 0, 20)}
_TAG_TYPES = (layout.VLAN_TYPE, 0x88A8, 0x9100)
_TAG_BYTES, _MOST_TAGS = 4, 2
_NO_TAG = np.array([layout.VLAN_TYPE, 0, layout.ETHER_TYPE], ">u2").view(np.uint8)
_TAG_CONTROL = slice(14, 16)
_MAC_BYTES = 6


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

    @property
    def is_stream(self) -> Array:
        """The others carry control, such as AVDECC and MAAP, and have no counters to follow."""
        return self.headers[:, layout.SUBTYPE] < layout.FIRST_CONTROL


def stream_ids(headers: Array) -> Array:
    return headers[:, layout.STREAM_ID].view(">u8")[:, 0].astype(np.uint64)


def _bytes_at(data: Array, starts: Array, width: int) -> Array:
    """A row for each start, with zeros past the end of the data."""
    if not len(starts):
        return np.zeros((0, width), np.uint8)
    if (missing := starts.max() + width - len(data)) > 0:
        first = min(starts.min(), len(data))
        data, starts = np.pad(data[first:], (0, missing)), starts - first
    return sliding_window_view(data, width)[starts]


def _word_at(data: Array, starts: Array) -> Array:
    return data.take(starts, mode="clip").astype(np.int32) << 8 | data.take(starts + 1, mode="clip")


def find_avtp(frames: Frames, counts: Counter[str]) -> AvtpFrames:
    data, index = frames.data, frames.index
    places = np.zeros((3, len(index)), np.int64)
    for link_type, offsets in _LINKS.items():
        if (is_link := index["link_type"] == link_type).any():
            places += np.array(offsets)[:, np.newaxis] * is_link
    is_known = places[-1] > 0
    sources, types, starts = places + index["offset"]
    ends = index["offset"] + index["captured_bytes"]
    types, is_tagged = _word_at(data, types) if len(data) else 0 * types, np.zeros(len(index), bool)
    for _ in range(_MOST_TAGS):
        if (is_tag := np.isin(types, _TAG_TYPES, kind="sort")).any():
            types = np.where(is_tag, _word_at(data, starts + 2), types)
            starts, is_tagged = starts + _TAG_BYTES * is_tag, is_tagged | is_tag
    is_avtp = is_known & (types == layout.ETHER_TYPE) & (starts <= ends)
    rows = np.flatnonzero(is_avtp & (ends - starts >= layout.STREAM_ID.stop - layout.SUBTYPE))
    if cut := int(is_avtp.sum()) - len(rows):
        counts["avtp_headers_cut"] += cut
    starts, ends, sources = starts[rows], ends[rows], sources[rows]

    headers = np.empty((len(rows), layout.HEADER_BYTES), np.uint8)
    addresses = _bytes_at(data, sources - _MAC_BYTES, layout.SOURCE.stop)
    addresses[index["link_type"][rows] != LINK_ETHERNET, layout.DESTINATION] = 0
    headers[:, : layout.SOURCE.stop], headers[:, layout.TAG_AND_TYPE] = addresses, _NO_TAG
    controls = (_word_at(data, starts - _TAG_BYTES) * is_tagged[rows]).astype(">u2")
    headers[:, _TAG_CONTROL] = controls.view(np.uint8).reshape(-1, 2)
    width = layout.HEADER_BYTES - layout.SUBTYPE
    headers[:, layout.SUBTYPE :] = _bytes_at(data, starts, width)
    short = np.flatnonzero(ends - starts < width)
    headers[short, layout.SUBTYPE :] *= np.arange(width) < (ends - starts)[short, np.newaxis]
    return AvtpFrames(headers, index["time_us"][rows], frames.first_number + rows, starts, ends)


def holds_avtp(stream: Stream, within_frames: int = 50_000) -> bool:
    """Whether a capture has an AVTP stream near its start. This reads it, so give no pipe."""
    with closing(read_frames(stream, Event(), Counter())) as batches:  # type: ignore[type-var]
        for frames in batches:
            if find_avtp(frames, Counter()).is_stream.any():
                return True
            if frames.first_number >= within_frames:
                break
    return False
