"""Which habits get a baseline of their own, when a model has room for only so many."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from vedette.graph import Array
from vedette.learn.baselines.measures import MEASURES
from vedette.learn.baselines.survey import (
    LEAST_LOOKS,
    Survey,
    Usage,
    combined,
)
from vedette.sources.network import habits
from vedette.sources.network.habits import ANY_DEVICE, OTHER, Habit
from vedette.sources.places import Words

# A device that takes up this many services in the second half of training does not keep to habits.
_NEW_SERVICES_OF_THE_RESTLESS = 3


class Baseline(NamedTuple):
    most: Array  # of each measure
    is_foreign: bool  # the device keeps to its habits, and this is none of them


def _of_device(
    device: Words, own: dict[Habit, Usage], midway_us: int, most_habits: int
) -> dict[Habit, Baseline]:
    """The device's busiest habits, and on each side one for all its other services."""
    rows = {}
    kept = sorted(own, key=lambda habit: -own[habit].looks)[:most_habits]
    for side in habits.SIDES:
        services = [habit for habit in own if habit.side == side and not habit.is_housekeeping]
        late = sum(own[habit].first_us > midway_us for habit in services if own[habit].looks)
        is_restless = late >= _NEW_SERVICES_OF_THE_RESTLESS or not {*services} <= {*kept}
        # Devices that were never seen have their own servers to reach.
        is_free = side == habits.TO_ALL or (device == ANY_DEVICE and side == habits.TO_REMOTE)
        if side != habits.TO_ALL or device == ANY_DEVICE:
            # Its uploads must not excuse a flood of pings.
            alike = [u.most for h, u in own.items() if h.is_housekeeping or side != habits.TO_ALL]
            overall = np.maximum.reduce([np.zeros(len(MEASURES)), *alike])
            rows[Habit(device, side, OTHER)] = Baseline(overall, not (is_restless or is_free))
        least = LEAST_LOOKS if is_restless else 0
        for habit in kept:
            if habit.side == side and own[habit].looks >= least:
                rows[habit] = Baseline(own[habit].most, is_foreign=False)
    return rows


def choose_baselines(survey: Survey, midway_us: int, most_habits: int) -> dict[Habit, Baseline]:
    """The shared one, and then the busiest devices' for as long as there is room."""
    shared, devices = defaultdict(list), defaultdict[Words, dict[Habit, Usage]](dict)
    for habit, usage in survey.usages.items():
        shared[habit._replace(device=ANY_DEVICE)].append(usage)
        devices[habit.device][habit] = usage
    pooled = {habit: combined(usages) for habit, usages in shared.items()}
    rows = _of_device(ANY_DEVICE, pooled, midway_us, most_habits // 3)
    looks = Counter({device: combined(own.values()).looks for device, own in devices.items()})
    for device, count in (looks + survey.answered).most_common():
        if device != ANY_DEVICE and count >= LEAST_LOOKS:
            own = _of_device(device, devices[device], midway_us, most_habits // 8)
            if len(rows) + len(own) <= most_habits:
                rows |= own
    return rows
