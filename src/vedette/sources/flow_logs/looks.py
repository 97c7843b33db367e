"""The looks that a logged flow would have had, if its packets came at an even rate."""

import numpy as np
import polars as pl

from vedette.graph import Array
from vedette.sources.flow_logs.flows import TOTALS, WAYS
from vedette.sources.network.layout import CLOSED, FIRST_LOOK, FLOW, LOOK_DELAY_US, OUT
from vedette.sources.places import PLACE

MOST_MIDDLE_LOOKS = 8
_MOST_NEW_PACKETS = 2**31 - 1


def looks_of(flows: pl.DataFrame, first_number: int) -> Array:
    """Each flow's looks lie together. The clock is the log's."""
    totals = {name: np.column_stack([flows[f"{way}_{name}"] for way in WAYS]) for name in TOTALS}
    duration_us = flows["duration_us"].to_numpy()
    periods = np.maximum(1, -(-duration_us // LOOK_DELAY_US))
    is_busy = totals["packets"].sum(axis=1) >= periods
    sizes = np.minimum(periods, 2 + MOST_MIDDLE_LOOKS * is_busy)

    owner = np.repeat(np.arange(len(flows)), sizes)
    step = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
    is_first, is_last = step == 0, step == sizes[owner] - 1
    duration_us, first_us = duration_us[owner], flows["first_us"].to_numpy()[owner]
    due_us = (step + 1) * LOOK_DELAY_US
    elapsed_us = np.where(is_last, duration_us, due_us)

    looks = np.zeros(len(owner), FLOW)
    for name in set(PLACE.names or ()) - {"time_us"}:
        looks[name] = flows[name].to_numpy()[owner]
    looks["number"], looks["first_us"] = first_number + owner, first_us
    looks["duration_us"], looks["is_waiting"] = elapsed_us, ~is_last
    looks["time_us"] = looks["last_clock_us"] = first_us + elapsed_us
    looks["look_clock_us"] = first_us + np.maximum(elapsed_us, due_us)

    traits = flows["traits"].to_numpy()[owner]
    at_start, at_end = traits & ~CLOSED, traits & CLOSED
    looks["traits"] = at_start | at_end * is_last
    looks["new_traits"] = (at_start | FIRST_LOOK) * is_first | at_end * is_last

    packets = totals["packets"][owner]
    per_look = packets * (LOOK_DELAY_US / np.maximum(duration_us, LOOK_DELAY_US))[:, np.newaxis]
    # An answer, if there was one, has come by the first look.
    new_packets = np.where(is_first[:, np.newaxis], np.ceil(per_look), np.rint(per_look))
    new_packets[:, OUT] += ~new_packets.any(axis=1)
    looks["new_packets"] = np.minimum(new_packets, _MOST_NEW_PACKETS)
    some = np.maximum(packets, 1)
    looks["new_payload_bytes"] = totals["payload_bytes"][owner] * (new_packets / some)
    so_far = np.where(is_last[:, np.newaxis], some, np.ceil(per_look * (step[:, np.newaxis] + 1)))
    for name, total in totals.items():
        looks[name] = np.rint(total[owner] * (so_far / some))
    return looks
