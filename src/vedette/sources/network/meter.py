"""Packets to looks at their flows, in fixed memory.

A flow that gets a packet waits half a second and is then looked at, so every flow is judged early,
twice a second while it is busy, and after its last packet.
"""

from collections.abc import Iterator

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.compiler.native.memory import prefetch
from vedette.graph import Array
from vedette.sources.network import recent
from vedette.sources.network.flow_state import (
    add_packet,
    direction_of,
    flow_key,
    idle_timeout_us,
    open_flow,
    starts_anew,
)
from vedette.sources.network.layout import (
    BATCH_LOOKS,
    CLOSED,
    FLOW,
    IN,
    LOOK_DELAY_US,
    OUT,
    SECOND_US,
)
from vedette.sources.packets.layout import BATCH_FRAMES, PACKET, Record
from vedette.sources.places import NEVER

FLOW_CAPACITY = 1 << 17
# A flood is looked at by these counts too, so that even a brief one is seen several times.
_EARLY_LOOKS = (256, 512, 1024)
_LOOKS_PER_PACKET = 2
_PREFETCH_AHEAD = 8
_REORDERING_US = SECOND_US
_OVERLAP_US = 5_000  # between the files of one rotation
_LATEST_US = 1 << 58  # times are held to this either side of 1970, so that no sum overflows
_LONGEST_SILENCE_US = 86_400 * SECOND_US

_STATE = np.dtype(
    [
        (name, "i8")
        for name in (
            "clock_us",
            "offset_us",  # from a packet's time to the clock
            "other_offset_us",  # the one before the latest jump back
            "next_packet",
            "first_waiting",
            "last_waiting",
            "flows",
            "evicted",
            "has_forgotten",
            "looks",
        )
    ],
    align=True,
)


@kernel
def _advance_clock(state: Record, time_us: int) -> None:
    """A jump back takes no time. Two interleaved clocks, as in a merged capture, are both kept."""
    time_us = min(max(time_us, -_LATEST_US), _LATEST_US)
    earliest = state.clock_us - _REORDERING_US
    own, other = time_us + state.offset_us, time_us + state.other_offset_us
    is_jump = abs(own - state.clock_us) > _REORDERING_US
    if is_jump and other >= earliest and (own < earliest or other < own):
        state.offset_us, state.other_offset_us = state.other_offset_us, state.offset_us
    elif own < earliest:
        state.offset_us, state.other_offset_us = state.clock_us - time_us, state.offset_us
    step_us = max(0, time_us + state.offset_us - state.clock_us)
    state.offset_us -= max(0, step_us - _LONGEST_SILENCE_US)
    state.clock_us += min(step_us, _LONGEST_SILENCE_US)


@kernel
def _look(state: Record, flows: Array, slot: int, looks: Array) -> None:
    flow = flows[slot]
    if flow.new_packets[OUT] or flow.new_packets[IN]:
        looks[state.looks] = flows[slot]
        looks[state.looks].look_clock_us = min(flow.look_clock_us, state.clock_us)
        state.looks += 1
        flow.new_traits = flow.mark = flow.new_packets[OUT] = flow.new_packets[IN] = 0
        flow.new_payload_bytes[OUT] = flow.new_payload_bytes[IN] = 0


@kernel
def _look_at_due(state: Record, flows: Array, waiting: Array, looks: Array, until_us: int) -> bool:
    """False if there is no room for them and for what one more packet may bring."""
    while state.looks + _LOOKS_PER_PACKET <= len(looks):
        slot = waiting[state.first_waiting & (len(waiting) - 1)]
        if state.first_waiting == state.last_waiting or flows[slot].look_clock_us > until_us:
            return True
        prefetch(flows, waiting[(state.first_waiting + _PREFETCH_AHEAD) & (len(waiting) - 1)])
        prefetch(looks, state.looks + _PREFETCH_AHEAD)
        _look(state, flows, slot, looks)
        flows[slot].is_waiting = False
        state.first_waiting += 1
    return False


@kernel
def _make_room(state: Record, index: Array, flows: Array) -> None:
    if state.has_forgotten:
        for slot in recent.old_slots(index):
            flow = flows[slot]
            if flow.number and not flow.traits & CLOSED:
                state.evicted += state.clock_us - flow.last_clock_us <= idle_timeout_us(flow)
    recent.forget_old(index)
    state.has_forgotten = True


@entry(_STATE, PACKET, np.int16, np.int64, np.int64, FLOW, np.int32, FLOW, int, int)
def meter_packets(
    states: Array,
    packets: Array,
    marks: Array,
    keys: Array,
    index: Array,
    flows: Array,
    waiting: Array,
    looks: Array,
    now_us: int,
    flush: int,
) -> int:
    """1 if `looks` filled up first: then call it again. A `now_us` of NEVER is unknown."""
    state = states[0]
    if not state.next_packet:
        for at in range(len(packets)):
            keys[at] = flow_key(index, packets[at])
    while True:
        at = state.next_packet
        is_done = at == len(packets)
        is_full = not is_done and not recent.has_room(index, 1)
        if not is_done or now_us != NEVER:
            _advance_clock(state, now_us if is_done else packets[at].time_us)
        # Only flows of the young generation may be waiting.
        until_us = NEVER if is_full or (is_done and flush) else state.clock_us
        if not _look_at_due(state, flows, waiting, looks, until_us):
            return 1
        if is_full:
            _make_room(state, index, flows)
        if is_done:
            return 0

        recent.expect(index, flows, keys[at + 2 * _PREFETCH_AHEAD], keys[at + _PREFETCH_AHEAD])
        slot = recent.recall(index, flows, keys[at])
        flow, packet = flows[slot], packets[at]
        way = direction_of(flow, packet)
        if starts_anew(flow, packet, way, state.clock_us):
            if flow.number:
                _look(state, flows, slot, looks)
                is_waiting, due_us = flow.is_waiting, flow.look_clock_us
                flows[slot] = flows[0]
                flow.is_waiting, flow.look_clock_us = is_waiting, due_us
            state.flows += 1
            open_flow(flow, packet, state.flows, state.clock_us)
            way = OUT
        add_packet(flow, packet, way, state.clock_us)
        if len(marks):
            flow.mark = max(flow.mark, marks[at])
        if not flow.is_waiting:
            flow.is_waiting, flow.look_clock_us = True, state.clock_us + LOOK_DELAY_US
            waiting[state.last_waiting & (len(waiting) - 1)] = slot
            state.last_waiting += 1
        if flow.packets[OUT] + flow.packets[IN] in _EARLY_LOOKS:
            _look(state, flows, slot, looks)
        state.next_packet += 1


class Meter:
    """The looks depend on the packets alone, not on how they come in batches."""

    def __init__(self, capacity: int = FLOW_CAPACITY) -> None:
        self._states = np.zeros(1, _STATE)
        self._state = self._states[0]
        self._keys = np.zeros(BATCH_FRAMES + 2 * _PREFETCH_AHEAD, np.int64)
        self._table = (*recent.new_table(FLOW, capacity), np.zeros(capacity, np.int32))
        self._looks = np.empty(BATCH_LOOKS, FLOW)
        self._is_started = False

    @property
    def flows(self) -> int:
        return int(self._state["flows"])

    @property
    def evicted(self) -> int:
        """Open flows that were forgotten for lack of room. They had been looked at."""
        return int(self._state["evicted"])

    @property
    def clock_us(self) -> int:
        return int(self._state["clock_us"])

    def start_input(self, time_us: int) -> None:
        """An input that starts before the last one ended shares nothing with it."""
        state, time_us = self._state, min(max(time_us, -_LATEST_US), _LATEST_US)
        if not self._is_started or time_us + state["offset_us"] < self.clock_us - _OVERLAP_US:
            offset_us = self.clock_us + _LONGEST_SILENCE_US - time_us
            state["offset_us"] = state["other_offset_us"] = offset_us
        self._is_started = True

    def add(
        self,
        packets: Array = np.empty(0, PACKET),  # noqa: B008
        marks: Array = np.empty(0, np.int16),  # noqa: B008
        *,
        now_us: int | None = None,
        flush: bool = False,
    ) -> Iterator[Array]:
        """Yields each batch of looks that fills up. With `flush`, waiting flows wait no longer."""
        self._state["next_packet"] = 0
        arrays = self._states, packets, marks, self._keys, *self._table
        while meter_packets(*arrays, self._looks, NEVER if now_us is None else now_us, flush):
            yield self.take()

    def take(self) -> Array:
        """The looks so far, which are the caller's to keep."""
        taken, self._looks = self._looks[: self._state["looks"]], np.empty(BATCH_LOOKS, FLOW)
        self._state["looks"] = 0
        return taken
