"""PX4's ULog files: https://docs.px4.io/main/en/dev_log/ulog_file_format.html

pyulog works out the layout of each topic. The messages are walked here, since pyulog passes over
a cut in silence, stops at some damage, and spends its time on topics that are not wanted.
"""

import io
import re
import struct
from collections.abc import Collection
from contextlib import redirect_stdout

import numpy as np

from vedette.errors import VedetteError, needs_extra
from vedette.sources.inputs import Stream
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import Topic

FILE_HEADER_BYTES = 16
MESSAGE_HEADER = struct.Struct("<HB")  # the size of what follows, and the type
_DATA_HEADER = struct.Struct("<HBH")  # the same, and the id of the subscription
_DATA, _FORMAT, _FLAGS = b"DFB"
_SUBSCRIPTION = re.compile(rb"..A...[\w/-]+", re.DOTALL)  # an instance, an id and a topic
_TYPES = frozenset(b"ABCDFILMOPQRS")
_LETTERS = range(ord("A"), ord("Z") + 1)
_MAYBE_A_MESSAGE = re.compile(rb"(?=..[ADF])", re.DOTALL)
_LONGEST_MESSAGE = 10_000  # as pyulog has it
_LOOK_AHEAD = 2 * (_LONGEST_MESSAGE + _DATA_HEADER.size)


def read_ulog(stream: Stream, wanted: Collection[str]) -> dict[str, Topic]:
    """The first instance of each wanted topic."""
    with needs_extra("uav"):
        import pyulog

    walker, rest = _Walker(wanted), b""
    for piece in pieces(stream):
        rest = walker.walk(rest + piece, _LOOK_AHEAD)
    rest = walker.walk(rest, 0)
    report_damage(stream.name, walker.damaged, is_cut=bool(rest))

    firsts = b"".join(bytes(rows[: walker.sizes[id_] + 3]) for id_, rows in walker.wanted())
    try:
        with redirect_stdout(io.StringIO()):
            layouts = pyulog.ULog(io.BytesIO(walker.definitions + firsts)).data_list
    except Exception as error:  # pyulog has no one type for a damaged header
        raise VedetteError(f"{stream.name}: has a ULog header that is unusable: {error}") from None
    topics: dict[str, Topic] = {}
    for layout in sorted(layouts, key=lambda layout: layout.multi_id):
        fields = [(name, values.dtype) for name, values in layout.data.items()]
        rows = np.frombuffer(walker.rows[layout.msg_id], np.uint8)
        rows = rows.reshape(-1, MESSAGE_HEADER.size + walker.sizes[layout.msg_id])
        dtype = np.dtype(fields)
        table = rows[:, _DATA_HEADER.size :][:, : dtype.itemsize].view(dtype)[:, 0]
        if "timestamp" in layout.data:
            topics.setdefault(layout.name, {name: table[name] for name in layout.data})
    return topics


class _Walker:
    """Keeps the definitions, and the data messages of the wanted topics.

    Messages have no checksum. One counts as whole if its header fits and so does the next.
    """

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = topics
        self.definitions = bytearray()
        self.rows: dict[int, bytearray] = {}  # whole data messages, by subscription
        self.sizes: dict[int, int] = {}  # of each subscription's messages, once one has been seen
        self.damaged = 0
        self._subscribed: set[int] = set()
        self._is_lost = False

    def wanted(self) -> list[tuple[int, bytearray]]:
        return [(id_, rows) for id_, rows in self.rows.items() if rows]

    def walk(self, data: bytes, margin: int) -> bytes:
        """Returns the bytes left over. No message is begun within `margin` of the end."""
        at, stop = 0, len(data) - max(margin, _DATA_HEADER.size - 1)
        if not self.definitions:
            if stop <= 0:
                return data
            self.definitions += data[: (at := FILE_HEADER_BYTES)]
        while at < stop:
            if not self._is_lost and (at := self._walk_data(data, at, stop)) >= stop:
                break
            end = at + MESSAGE_HEADER.size + MESSAGE_HEADER.unpack_from(data, at)[0]
            fits = self._fits(data, at)
            if fits and end > len(data) and not self._is_lost:
                break
            if fits and _SUBSCRIPTION.fullmatch(data, at, end):
                self._subscribe(data[at:end])  # first, since the next message may be its data
            if fits and end <= len(data) and self._fits(data, end):
                self._take(data[at:end])
                at, self._is_lost = end, False
            else:
                self.damaged += not self._is_lost
                self._is_lost = True
                found = _MAYBE_A_MESSAGE.search(data, at + 1)
                at = found.start() if found else stop
        return data[at:] if margin or not self._is_lost else b""

    def _walk_data(self, data: bytes, at: int, stop: int) -> int:
        """The common case: data messages of known sizes. The last is left for a closer look."""
        header, known_size, rows_of = _DATA_HEADER.unpack_from, self.sizes.get, self.rows.get
        start, rows = at, None
        while at < stop:
            size, kind, id_ = header(data, at)
            if kind != _DATA or known_size(id_) != size:
                break
            if rows is not None:
                rows += data[start:at]
            start, rows = at, rows_of(id_)
            at += size + 3
        return start

    def _fits(self, data: bytes, at: int) -> bool:
        """Whether a message could start here. Too few bytes to tell are given the benefit."""
        if at + _DATA_HEADER.size > len(data):
            return True
        size, kind, id_ = _DATA_HEADER.unpack_from(data, at)
        if kind == _DATA:
            is_new = id_ in self._subscribed and id_ not in self.sizes
            return size == self.sizes.get(id_) or (is_new and 2 < size <= _LONGEST_MESSAGE)
        # Readers are to skip types that a later release adds.
        return 0 < size <= _LONGEST_MESSAGE and kind in (_TYPES if self._is_lost else _LETTERS)

    def _subscribe(self, message: bytes) -> None:
        id_, topic = int.from_bytes(message[4:6], "little"), message[6:].decode()
        if id_ not in self._subscribed and topic in self._topics:
            self.rows[id_] = bytearray()
            self.definitions += message
        self._subscribed.add(id_)

    def _take(self, message: bytes) -> None:
        size, kind = MESSAGE_HEADER.unpack_from(message)
        if kind == _DATA:
            id_ = _DATA_HEADER.unpack_from(message)[2]
            self.sizes[id_] = size
            if id_ in self.rows:
                self.rows[id_] += message
        elif kind in (_FORMAT, _FLAGS) and not self._subscribed:
            self.definitions += message
