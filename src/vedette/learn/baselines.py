"""Learns from ordinary traffic what each device does, and how much. It runs on the base install.

The model holds, for each habit, a limit on a few measures. A look scores a half at its limit. A
new service of a device that keeps to its habits scores above that, however little it moves.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import counted, log, progress
from vedette.errors import VedetteError
from vedette.evaluate import measure
from vedette.graph import Array, Detector, Input
from vedette.learn import assemble
from vedette.learn.ceiling import EVEN_ODDS, require_rows_for, threshold_under
from vedette.learn.novelty.benign_only import ANOMALY
from vedette.learn.options import TrainOptions
from vedette.learn.recipe import probabilities
from vedette.learn.results import Training
from vedette.learn.screening import Batches, screened
from vedette.sources import Dataset
from vedette.sources.labelling import Labels, joined
from vedette.sources.labels import BENIGN
from vedette.sources.network import habits
from vedette.sources.network.features import COLUMNS
from vedette.sources.network.habits import ANY_DEVICE, HABIT, OTHER, Habit, HabitFinder, uses_of
from vedette.sources.network.homes import Homes, find_homes
from vedette.sources.network.layout import IN
from vedette.sources.network.leases import claims, sole_macs
from vedette.sources.network.limits import limits_graph
from vedette.sources.network.traffic import described_looks
from vedette.sources.places import Words
from vedette.sources.reading import Reading
from vedette.units import format_seconds, format_size

# A limit is the most ever seen, times the margin, plus what any device may do without notice.
_MARGIN = 3
_ALLOWANCES = {
    "channel_flows_10s": 12,
    "channel_flows_100s": 24,
    "channel_open_100s": 24,
    "channel_packets_10s": 500,
    "client_bytes_10s": 200_000,
    "pair_ports_100s": 12,
    "src_service_hosts_100s": 16,
    "dst_flows_10s": 200,
    "new_server_bytes": 500_000,
    "arp_changes_100s": 2,
    "arp_unasked_100s": 10,
}
# A download is no anomaly, and neither are its acknowledgements.
_TCP_PACKETS, _DOWNLOAD_BYTES = 50_000, 1e12
_MEASURES = [COLUMNS[name] for name in _ALLOWANCES]
# A device that takes up this many services in the second half of training does not keep to habits.
_NEW_SERVICES_OF_THE_RESTLESS = 3
_LEAST_LOOKS = 20  # for a device to get a baseline, and for a restless one's service
_MOST_HABITS_SEEN, _MOST_SAMPLED = 100_000, 100_000
_LOOKS_TO_FIND_HOME = 20_000
_VALIDATION_SHARE = 0.3


@dataclass
class _Record:
    looks: int
    first_us: int
    most: Array


class _Survey:
    """The most of each measure that every habit has shown, in bounded memory."""

    def __init__(self, homes: Homes) -> None:
        self.homes = homes
        self.records: dict[Habit, _Record] = {}
        # Looks at flows that a local host answered: one that only ever answers has habits too.
        self.answered = Counter[Words]()
        self.claimed = set[tuple[int, int]]()  # addresses and their MACs

    def add(self, flows: Array, values: Array) -> None:
        uses, times = np.concatenate(uses_of(flows, self.homes)), np.tile(flows["look_clock_us"], 2)
        is_answered = (uses["side"][: len(flows)] == habits.TO_LOCAL) & (
            flows["packets"][:, IN] > 0
        )
        if len(self.answered) < _MOST_HABITS_SEEN:
            self.answered.update(flows[["dst_high", "dst_low"]][is_answered].tolist())
        if len(self.claimed) < _MOST_HABITS_SEEN:
            self.claimed.update((address, mac) for _, address, mac in claims(flows))
        is_away = ~self.homes.hold(uses["high"], uses["low"])
        uses["high"][is_away], uses["low"][is_away] = ANY_DEVICE
        order = np.lexsort([times, *(uses[name] for name in habits.USE.names or ())])
        uses = uses[order]
        starts = np.flatnonzero(np.r_[True, uses[1:] != uses[:-1]])
        most = np.maximum.reduceat(values[order % len(flows)], starts)
        looks = np.add.reduceat(order < len(flows), starts)
        found = uses[starts].tolist(), looks.tolist(), times[order[starts]].tolist(), most
        for (high, low, side, service), *record in zip(*found, strict=True):
            habit = Habit((high, low), side, service)
            if habit not in self.records and len(self.records) >= _MOST_HABITS_SEEN:
                habit = habit._replace(device=ANY_DEVICE)
            self.records[habit] = _joined(
                [_Record(*record), *filter(None, [self.records.get(habit)])]
            )


def _joined(records: Iterable[_Record]) -> _Record:
    looks, firsts, most = zip(*((r.looks, r.first_us, r.most) for r in records), strict=True)
    return _Record(sum(looks), min(firsts), np.maximum.reduce(most))


def _baseline(
    device: Words, own: dict[Habit, _Record], midway_us: int, most_habits: int
) -> dict[Habit, tuple[Array, bool]]:
    """For each habit, the most seen, and whether it is foreign to the device."""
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
            alike = [r.most for h, r in own.items() if h.is_housekeeping or side != habits.TO_ALL]
            overall = np.maximum.reduce([np.zeros(len(_MEASURES)), *alike])
            rows[Habit(device, side, OTHER)] = overall, not (is_restless or is_free)
        least = _LEAST_LOOKS if is_restless else 0
        rows |= {h: (own[h].most, False) for h in kept if h.side == side and own[h].looks >= least}
    return rows


def _baselines(
    survey: _Survey, midway_us: int, most_habits: int
) -> dict[Habit, tuple[Array, bool]]:
    """The shared one, and then the busiest devices' for as long as there is room."""
    shared, devices = defaultdict(list), defaultdict[Words, dict[Habit, _Record]](dict)
    for habit, record in survey.records.items():
        shared[habit._replace(device=ANY_DEVICE)].append(record)
        devices[habit.device][habit] = record
    pooled = {habit: _joined(records) for habit, records in shared.items()}
    rows = _baseline(ANY_DEVICE, pooled, midway_us, most_habits // 3)
    looks = Counter({device: _joined(own.values()).looks for device, own in devices.items()})
    for device, count in (looks + survey.answered).most_common():
        if device != ANY_DEVICE and count >= _LEAST_LOOKS:
            own = _baseline(device, devices[device], midway_us, most_habits // 8)
            rows |= own if len(rows) + len(own) <= most_habits else {}
    return rows


def _allowances(habit: Habit) -> list[float]:
    own: dict[str, float] = dict(_ALLOWANCES)
    if habit.may_be_tcp:
        own["channel_packets_10s"] = _TCP_PACKETS
    if habit.side == habits.TO_REMOTE:
        own["new_server_bytes"] = _DOWNLOAD_BYTES
    return [*own.values()]


def _by_label(reading: Reading, labels: Sequence[Labels]) -> Batches:
    harmless = len(joined(labels).benign)
    for looks, rows in described_looks(reading, labels):
        yield looks.flows, rows, looks.flows["mark"] < harmless


def _ordinary_looks(batches: Batches) -> Iterator[tuple[Array, Array]]:
    """With their measures. The first batch is large, if the input is."""
    attacks, total, held = 0, 0, list[tuple[Array, Array]]()
    for flows, rows, is_benign in batches:
        attacks += int((~is_benign).sum())
        if is_benign.any():
            held.append((flows[is_benign], rows[:, _MEASURES][is_benign]))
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


def _read(name: str, batches: Batches) -> tuple[_Survey, Array, Array, int]:
    """Also an even sample of the looks in time order, their measures, and how many there were."""
    survey, step, total = None, 1, 0
    parts: list[tuple[Array, ...]] = []
    with progress("Reading", None) as advance:
        for flows, values in _ordinary_looks(batches):
            survey = survey or _Survey(find_homes(flows))
            survey.add(flows, values)
            numbers, total = np.arange(total, total + len(flows)), total + len(flows)
            if (is_sampled := numbers % step == 0).any():
                parts.append((numbers[is_sampled], flows[is_sampled], values[is_sampled]))
            if total > step * _MOST_SAMPLED:
                step, sample = 2 * step, _concatenated(parts)
                parts = [tuple(each[sample[0] % step == 0] for each in sample)]
            advance(f"{total:,} looks")
    if survey is None or total < 2 * _LEAST_LOOKS:
        raise VedetteError(f"{name}: has too little ordinary traffic to learn from")
    _, flows, values = _concatenated(parts)
    return survey, flows, values, total


def _fit(
    survey: _Survey, flows: Array, values: Array, seen: int, total: int, options: TrainOptions
) -> tuple[Detector, Dataset]:
    """The largest that fits, and the sample as it takes it. `survey` covers its first `seen`."""
    budget, times = options.limits, flows["look_clock_us"]
    most_habits = _MOST_HABITS_SEEN
    while True:
        rows = _baselines(survey, int(times[seen // 2]), most_habits)
        most, is_foreign = map(np.array, zip(*rows.values(), strict=True))
        graph = limits_graph(_MARGIN * most + [*map(_allowances, rows)], is_foreign)
        vocabulary = habits.vocabulary_of(rows, sole_macs(survey.claimed))
        data = Dataset(
            np.c_[values, HabitFinder(vocabulary).codes(flows).astype(np.float32)],
            labels=np.zeros(len(flows), np.int64),
            kinds=np.zeros(len(flows), np.int64),
            weights=np.full(len(flows), total / len(flows)),
            inputs=(*map(Input, _ALLOWANCES), Input(HABIT, vocabulary)),
            classes=(BENIGN, ANOMALY),
            benign=(BENIGN,),
            held_out=np.arange(len(flows)) >= seen,
        )
        blank = assemble.blank_detector(data, options.seed, budget)
        detector = replace(blank, graph=graph, threshold=EVEN_ODDS, source="network")
        size, latency = assemble.finished_size(detector), latency_s(graph, data.features)
        if budget.admits(size, latency) and budget.device_room(detector) >= 1:
            return detector, data
        if len(rows) <= len(habits.SIDES):
            budget.require_device_room(detector, "the smallest model")
            raise VedetteError(
                f"no model fits the budget: the smallest needs {format_size(size)} and "
                f"{format_seconds(latency)}"
            )
        most_habits = min(most_habits, len(rows)) * 3 // 4


def train_baselines(
    reading: Reading, labels: Sequence[Labels], options: TrainOptions, built_in: Detector
) -> Training:
    """A model of the first 70% is judged on the rest. The one returned has seen it all."""
    together = joined(labels)
    is_labelled = reading.labels or len(together.names) > len(together.benign)
    batches = _by_label(reading, labels) if is_labelled else screened(reading, built_in)
    survey, flows, values, total = _read(reading.name, batches)
    seen, early = int((1 - _VALIDATION_SHARE) * len(flows)), _Survey(survey.homes)
    early.add(flows[:seen], values[:seen])
    validated, data = _fit(early, flows, values, seen, total, options)
    train, validation = data.rows(np.arange(seen)), data.rows(np.arange(seen, len(flows)))
    ceiling = options.budget.false_positive_rate
    require_rows_for(ceiling, len(validation.labels))
    threshold = threshold_under(probabilities(validated.graph, validation.features)[:, 1], ceiling)
    validated = replace(validated, threshold=threshold)
    outcome = assemble.outcome_on(validated, validation)

    detector = replace(
        _fit(survey, flows, values, len(flows), total, options)[0], threshold=threshold
    )
    devices = {text.partition(" ")[0] for text in detector.inputs[-1].vocabulary or ()} - {"any"}
    log.info(
        "Learnt the habits of %s from %s", counted(len(devices), "device"), counted(total, "look")
    )
    detector = assemble.with_card(detector, "device baselines", measure(outcome))
    return Training(detector, options.limits, train, validation, outcome, validated=validated)
