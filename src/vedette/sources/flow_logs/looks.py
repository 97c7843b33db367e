"""The looks that a logged flow would have had, if its packets came at an even rate."""

import numpy as np

from vedette.compiler.native import entry, kernel
from vedette.graph import Array
from vedette.sources.network.layout import CLOSED, FIRST_LOOK, FLOW, IN, LOOK_DELAY_US, OUT
from vedette.sources.packets.layout import Record

_LOOKS_IF_SLOW, MOST_LOOKS = 2, 10
_MOST_NEW_PACKETS = 2**31 - 1


@kernel
def _share_out(flow: Record, look: Record, step: int, is_last: bool) -> None:
    share = LOOK_DELAY_US / max(flow.duration_us, LOOK_DELAY_US)
    is_silent = step > 0 and max(flow.packets[OUT], flow.packets[IN]) * share <= 0.5
    for way in range(IN + 1):
        per_look, packets = flow.packets[way] * share, max(flow.packets[way], 1)
        # An answer, if there was one, has come by the first look.
        new = np.rint(per_look) if step else np.ceil(per_look)
        new += is_silent and way == OUT
        look.new_packets[way] = min(new, _MOST_NEW_PACKETS)
        look.new_payload_bytes[way] = flow.payload_bytes[way] * (new / packets)
        if not is_last:
            so_far = np.ceil(per_look * (step + 1)) / packets
            for total in (look.packets, look.ip_bytes, look.wire_bytes, look.payload_bytes):
                total[way] = np.rint(total[way] * so_far)


@entry(FLOW, int, FLOW)
def write_looks(flows: Array, first_number: int, looks: Array) -> int:
    """Each flow's looks lie together, on the log's clock. Gives how many there are."""
    count = 0
    for at in range(len(flows)):
        flow = flows[at]
        periods = max(1, -(-flow.duration_us // LOOK_DELAY_US))
        is_busy = flow.packets[OUT] + flow.packets[IN] >= periods
        steps = min(periods, MOST_LOOKS if is_busy else _LOOKS_IF_SLOW)
        at_start, at_end = flow.traits & ~CLOSED, flow.traits & CLOSED
        for step in range(steps):
            looks[count] = flows[at]
            look, is_last, due_us = looks[count], step == steps - 1, (step + 1) * LOOK_DELAY_US
            look.number, look.is_waiting = first_number + at, not is_last
            look.duration_us = flow.duration_us if is_last else due_us
            look.time_us = look.last_clock_us = flow.first_us + look.duration_us
            look.look_clock_us = flow.first_us + max(look.duration_us, due_us)
            look.traits = at_start | at_end * is_last
            look.new_traits = (at_start | FIRST_LOOK) * (step == 0) | at_end * is_last
            _share_out(flow, look, step, is_last)
            count += 1
    return count


def looks_of(flows: Array, first_number: int) -> Array:
    looks = np.empty(len(flows) * MOST_LOOKS, FLOW)  # pages that are never used cost nothing
    return looks[: write_looks(flows, first_number, looks)]
