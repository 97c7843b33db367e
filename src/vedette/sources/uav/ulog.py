"""PX4's ULog files: https://docs.px4.io/main/en/dev_log/ulog_file_format.html

pyulog works out the layout of each topic. The messages are walked here, since pyulog passes over
a cut in silence, stops at some damage, and spends its time on topics that are not wanted.
"""

import io
import re
import struct
from collections.abc import Collection, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vedette.errors import VedetteError, needs_extra
from vedette.graph import Array
from vedette.sources.inputs import Stream
from vedette.sources.uav.pieces import pieces, report_damage
from vedette.sources.uav.px4 import Topic
from vedette.units import format_size

FILE_HEADER_BYTES = 16
MESSAGE_HEADER = struct.Struct("<HB")  # the size of what follows, and the type
_DATA_HEADER = struct.Struct("<HBH")  # the same, and the id of the subscription
_DATA, _FORMAT, _FLAGS = b"DFB"
_SUBSCRIPTION_HEADER = struct.Struct("<3xBH")  # the instance and the id, before the topic
_SUBSCRIPTION = re.compile(rb"..A...[\w/-]+", re.DOTALL)
_TYPES = frozenset(b"ABCDFILMOPQRS")
_LETTERS = range(ord("A"), ord("Z") + 1)
_MAYBE_A_MESSAGE = re.compile(rb"(?=..[ADF])", re.DOTALL)
_LONGEST_MESSAGE = 10_000  # as pyulog has it
_LOOK_AHEAD = 2 * (_LONGEST_MESSAGE + _DATA_HEADER.size)
# PX4's own formats take about 100 KB in all, and the fields of a topic a few KB.
_MOST_DEFINITION_BYTES, _MOST_NAME_BYTES = 4 << 20, 200_000


def read_ulog(stream: Stream, wanted: Collection[str]) -> dict[str, Topic]:
    """The first instance of each wanted topic."""
    with needs_extra("uav"):
        from pyulog import ULog

    walker, rest = _Walker(wanted), b""
    for piece in pieces(stream):
        rest = walker.walk(rest + piece, _LOOK_AHEAD)
        if len(walker.definitions) > _MOST_DEFINITION_BYTES:
            limit = format_size(_MOST_DEFINITION_BYTES)
            raise VedetteError(f"{stream.name}: is damaged: it has over {limit} of ULog formats")
    rest = walker.walk(rest, 0)
    report_damage(stream.name, walker.damaged, is_cut=bool(rest))

    instances = walker.first_instances()
    # pyulog gets only each topic's subscription and its first message.
    firsts = b"".join(each.subscription + each.table[0].tobytes() for each in instances.values())
    try:
        with redirect_stdout(io.StringIO()):
            _require_few_fields(ULog(io.BytesIO(walker.definitions)).message_formats, instances)
            layouts = ULog(io.BytesIO(walker.definitions + firsts)).data_list
    except Exception as error:  # pyulog has no one type for a damaged header
        raise VedetteError(f"{stream.name}: has a ULog header that is unusable: {error}") from None
    topics: dict[str, Topic] = {}
    for layout in layouts:
        dtype = np.dtype([(name, values.dtype) for name, values in layout.data.items()])
        bodies = instances[layout.name].table[:, _DATA_HEADER.size :]
        rows = bodies[:, : dtype.itemsize].view(dtype)[:, 0]
        if "timestamp" in layout.data:
            topics[layout.name] = {name: rows[name] for name in layout.data}
    return topics


def _require_few_fields(formats: Mapping[str, Any], topics: Collection[str]) -> None:
    """pyulog spells out a name for each element of nested arrays, however many there are."""

    @cache
    def most_name_bytes(type_: str) -> int:
        fields = formats[type_].fields if type_ in formats else ()
        return 1 + sum(max(n, 1) * (len(name) + 1) * most_name_bytes(t) for t, n, name in fields)

    for topic in topics:
        if most_name_bytes(topic) > _MOST_NAME_BYTES:
            raise ValueError(f"{topic} has more fields than any PX4 topic")


@dataclass
class _Instance:
    """A subscription to a wanted topic, and its data messages."""

    topic: str
    number: int
    subscription: bytes
    messages: bytearray

    @property
    def table(self) -> Array:
        """A row of bytes for each message."""
        size = MESSAGE_HEADER.size + MESSAGE_HEADER.unpack_from(self.messages)[0]
        return np.frombuffer(self.messages, np.uint8).reshape(-1, size)


class _Walker:
    """Keeps the definitions, and the data messages of the wanted topics.

    Messages have no checksum. One counts as whole if its header fits and so does the next.
    """

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = topics
        self.definitions = bytearray()
        self.damaged = 0
        self._instances: list[_Instance] = []
        # By a subscription's id: its messages if they are wanted, and their size once it is known.
        self._messages: dict[int, bytearray | None] = {}
        self._sizes: dict[int, int] = {}
        self._is_lost = False

    def first_instances(self) -> dict[str, _Instance]:
        last_first = sorted(self._instances, key=lambda instance: -instance.number)
        return {instance.topic: instance for instance in last_first if instance.messages}

    def walk(self, data: bytes, margin: int) -> bytes:
        """Returns the bytes left over. No message is begun within `margin` of the end."""
        at, stop = 0, len(data) - max(margin, _DATA_HEADER.size - 1)
        if not self.definitions:
            if stop <= 0:
                return data
            at = FILE_HEADER_BYTES
            self.definitions += data[:at]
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
        header, known_size, rows_of = _DATA_HEADER.unpack_from, self._sizes.get, self._messages.get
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
        """Whether a message could start here. With too few bytes to tell, it could."""
        if at + _DATA_HEADER.size > len(data):
            return True
        size, kind, id_ = _DATA_HEADER.unpack_from(data, at)
        if kind == _DATA:
            is_new = id_ in self._messages and id_ not in self._sizes
            return size == self._sizes.get(id_) or (is_new and 2 < size <= _LONGEST_MESSAGE)
        # Readers are to skip types that a later release adds.
        return 0 < size <= _LONGEST_MESSAGE and kind in (_TYPES if self._is_lost else _LETTERS)

    def _subscribe(self, message: bytes) -> None:
        number, id_ = _SUBSCRIPTION_HEADER.unpack_from(message)
        topic = message[_SUBSCRIPTION_HEADER.size :].decode()
        if id_ not in self._messages and topic in self._topics:
            self._instances.append(instance := _Instance(topic, number, message, bytearray()))
            self._messages[id_] = instance.messages
        self._messages.setdefault(id_, None)

    def _take(self, message: bytes) -> None:
        size, kind = MESSAGE_HEADER.unpack_from(message)
        if kind == _DATA:
            id_ = _DATA_HEADER.unpack_from(message)[2]
            self._sizes[id_] = size
            if (messages := self._messages[id_]) is not None:
                messages += message
        elif kind in (_FORMAT, _FLAGS) and not self._messages:
            self.definitions += message
