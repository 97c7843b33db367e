"""One pass over ordinary traffic: what each habit has shown, and a sample of the looks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vedette.console import counted, log, progress
from vedette.errors import VedetteError
from vedette.graph import Array
from vedette.learn.baselines.measures import MEASURES
from vedette.learn.screening import Batches
from vedette.sources.network import habits
from vedette.sources.network.habits import ANY_DEVICE, Habit, uses_of
from vedette.sources.network.homes import Homes, find_homes
from vedette.sources.network.layout import IN
from vedette.sources.network.leases import claims
from vedette.sources.places import Words

LEAST_LOOKS = 20  # for a device to get a baseline, and for a restless one's service
MOST_HABITS_SEEN, _MOST_SAMPLED = 100_000, 100_000
_LOOKS_TO_FIND_HOME = 20_000


@dataclass
class Usage:
    looks: int
    first_us: int
    most: Array  # of each measure


class Survey:
    """The most of each measure that every habit has shown, in bounded memory."""

    def __init__(self, homes: Homes) -> None:
        self.homes = homes
        self.usages: dict[Habit, Usage] = {}
        # Looks at flows that a local host answered: one that only ever answers has habits too.
        self.answered = Counter[Words]()
        self.claimed = set[tuple[int, int]]()  # addresses and their MACs

    def add(self, flows: Array, values: Array) -> None:
        # Each look is taken as it seems, and again with its ends turned. Only the first is counted.
        uses, times = np.concatenate(uses_of(flows, self.homes)), np.tile(flows["look_clock_us"], 2)
        is_local = uses["side"][: len(flows)] == habits.TO_LOCAL
        is_answered = is_local & (flows["packets"][:, IN] > 0)
        if len(self.answered) < MOST_HABITS_SEEN:
            self.answered.update(flows[["dst_high", "dst_low"]][is_answered].tolist())
        if len(self.claimed) < MOST_HABITS_SEEN:
            self.claimed.update((address, mac) for _, address, mac in claims(flows))
        is_away = ~self.homes.hold(uses["high"], uses["low"])
        uses["high"][is_away], uses["low"][is_away] = ANY_DEVICE
        order = np.lexsort([times, *(uses[name] for name in habits.USE.names or ())])
        uses = uses[order]
        starts = np.flatnonzero(np.r_[True, uses[1:] != uses[:-1]])
        most = np.maximum.reduceat(values[order % len(flows)], starts)
        looks = np.add.reduceat(order < len(flows), starts)
        usages = map(Usage, looks.tolist(), times[order[starts]].tolist(), most, strict=True)
        for (high, low, side, service), usage in zip(uses[starts].tolist(), usages, strict=True):
            habit = Habit((high, low), side, service)
            if habit not in self.usages and len(self.usages) >= MOST_HABITS_SEEN:
                habit = habit._replace(device=ANY_DEVICE)
            earlier = self.usages.get(habit)
            self.usages[habit] = combined([usage, earlier]) if earlier else usage


def combined(usages: Iterable[Usage]) -> Usage:
    looks, firsts, most = zip(*((u.looks, u.first_us, u.most) for u in usages), strict=True)
    return Usage(sum(looks), min(firsts), np.maximum.reduce(most))


def _ordinary_looks(batches: Batches) -> Iterator[tuple[Array, Array]]:
    """With their measures. The first batch is held until it is large enough to find home in."""
    attacks, total, held = 0, 0, list[tuple[Array, Array]]()
    for flows, rows, is_benign in batches:
        attacks += int((~is_benign).sum())
        if is_benign.any():
            held.append((flows[is_benign], rows[:, MEASURES][is_benign]))
            total += len(held[-1][0])
            if total >= _LOOKS_TO_FIND_HOME:
                yield _concatenated(held)
                held.clear()
    if held:
        yield _concatenated(held)
    if attacks:
        log.info("Left out %s for attacks", counted(attacks, "look"))


def _concatenated(parts: Sequence[tuple[Array, ...]]) -> Any:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def read_survey(name: str, batches: Batches) -> tuple[Survey, Array, Array, int]:
    """Also an even sample of the looks in time order, their measures, and how many there were."""
    survey, step, total = None, 1, 0
    parts: list[tuple[Array, ...]] = []
    with progress("Reading", None) as advance:
        for flows, values in _ordinary_looks(batches):
            survey = survey or Survey(find_homes(flows))
            survey.add(flows, values)
            numbers, total = np.arange(total, total + len(flows)), total + len(flows)
            if (is_sampled := numbers % step == 0).any():
                parts.append((numbers[is_sampled], flows[is_sampled], values[is_sampled]))
            if total > step * _MOST_SAMPLED:
                step, sample = 2 * step, _concatenated(parts)
                parts = [tuple(each[sample[0] % step == 0] for each in sample)]
            advance(f"{total:,} looks")
    if survey is None or total < 2 * LEAST_LOOKS:
        raise VedetteError(f"{name}: has too little ordinary traffic to learn from")
    _, flows, values = _concatenated(parts)
    return survey, flows, values, total
