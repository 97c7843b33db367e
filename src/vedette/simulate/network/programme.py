"""Which activities and attacks share a scene, and how a sensor sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vedette.console import progress
from vedette.graph import Array
from vedette.simulate.network.attacks import ATTACKS, Attack, arp, floods, scans, sessions
from vedette.simulate.network.benign import ACTIVITIES, Activity
from vedette.simulate.network.benign.near_misses import cut_short
from vedette.simulate.network.recording import PAUSE_S, Episode, Recording, record, stage
from vedette.simulate.network.scene import Rule, Scene
from vedette.simulate.network.vantage import any_vantage, joined_late
from vedette.sources.labels import BENIGN

DEFAULT_PACKETS = 1_000_000
_ACTIVITIES_AT_LEAST = 60  # a file has room for this many of the largest
_LARGEST_ACTIVITY_PACKETS = 40_000
_LONGEST_ACTIVITY_S = 900
_WITH_ATTACK, _IN_IPV6, _JOINED_LATE, _AT_ONCE = 0.55, 0.15, 0.15, 0.35  # probabilities
_REMEMBERED_S = 100  # by the sensor's counts
_FIRST_STEPS_EACH = 3  # replays of a scene's beginning, for each of its attacks
_EARLIER = (0, 0, 0, 1, 1, 1, 2)  # how many attacks come before a scene's last
_SCOUTING = (*[scans.PORT_SCAN] * 3, *[scans.HOST_SWEEP] * 2, arp.ARP_SWEEP)
# These mostly aim at one port, `Scene.door`, so each leaves counts that could pass for another's.
_AT_THE_DOOR = floods.SYN_FLOOD, sessions.CONNECTION_EXHAUSTION, sessions.PASSWORD_GUESSING


def write(path: Path, records: int | None = None, seed: int = 0) -> None:
    """Write about `records` packets to `path`, and their labels beside it."""
    random, packets = np.random.default_rng(seed), records or DEFAULT_PACKETS
    largest = min(packets // _ACTIVITIES_AT_LEAST, _LARGEST_ACTIVITY_PACKETS)
    activities, classes = _dealt(random, ACTIVITIES), _dealt(random, list(ATTACKS))
    with record(path) as recording, progress("Generating traffic", None) as advance:
        while recording.packets < packets:
            # Many small scenes teach more than a few large ones.
            budget = largest // int(random.choice((1, 4, 10, 10, 20, 20)))
            scene = Scene(random, budget, is_ipv6=random.random() < _IN_IPV6)
            has_attack = not recording.packets or scene.chance(_WITH_ATTACK)
            attacks = _campaign(scene, next(classes)) if has_attack else []
            count = scene.pick(0, 1, 1, 2) if attacks else scene.pick(1, 2, 3, 4)
            _play(recording, scene, [next(activities) for _ in range(count)], attacks)
            advance(f"{recording.packets:,} packets")


def _dealt[Choice](random: np.random.Generator, deck: Sequence[Choice]) -> Iterator[Choice]:
    """Each in turn before any comes again, so that a small file is varied too."""
    while True:
        yield from (deck[at] for at in random.permutation(len(deck)))


def _campaign(scene: Scene, last: str) -> list[Attack]:
    """An attack of this class, often after others whose counts are then still on the same hosts."""
    groups = [_SCOUTING, tuple(ATTACKS)]
    if last in _AT_THE_DOOR:
        groups.append(_AT_THE_DOOR)
    earlier = [scene.pick(*scene.pick(*groups)) for _ in range(scene.pick(*_EARLIER))]
    labels = [*dict.fromkeys(label for label in earlier if label != last), last]
    return [scene.pick(*ATTACKS[label]) for label in labels]


def _ordinary(scene: Scene, activity: Activity) -> Array:
    activity(scene)
    packets = scene.take()
    packets = packets[packets["time_s"] < _LONGEST_ACTIVITY_S]
    return joined_late(scene, packets) if scene.chance(_JOINED_LATE) else packets


def _onset_s(scene: Scene, rule: Rule, ordinary: list[Array], earlier: list[Episode]) -> float:
    """The first attack begins amid the ordinary traffic, and another amid or after the last."""
    if not earlier:
        amid = ordinary
    elif scene.chance(_AT_ONCE) and all(rule.differs_from(each.rule) for each in earlier):
        amid = [earlier[-1].packets]
    else:
        return max(each.end_s for each in earlier) + scene.spread(0.5, 200)
    times = [each["time_s"] for each in amid if len(each)]
    return float(scene.random.choice(np.concatenate(times))) if times else 0


def _play(
    recording: Recording, scene: Scene, activities: list[Activity], attacks: list[Attack]
) -> None:
    vantage, episodes = any_vantage(scene), list[Episode]()
    ordinary = [vantage.see(scene, _ordinary(scene, each), is_attack=False) for each in activities]
    for attack in attacks:
        rule = attack(scene)
        packets = vantage.see(scene, scene.take(), is_attack=True)
        episodes.append(stage(rule, packets, _onset_s(scene, rule, ordinary, episodes)))
    recording.add(scene, ordinary, episodes)
    for at, episode in enumerate(episodes):
        _play_near_miss(recording, scene, ordinary, episodes[:at], episode)
    if episodes:
        _play_first_steps(recording, scene, episodes[0], _FIRST_STEPS_EACH * len(episodes))


def _during(packets: Array, from_s: float, until_s: float) -> Array:
    return packets[(from_s <= packets["time_s"]) & (packets["time_s"] < until_s)]


def _play_near_miss(
    recording: Recording, scene: Scene, ordinary: list[Array], earlier: list[Episode], last: Episode
) -> None:
    """The same scene again, but an attack stops while it is still harmless.

    The two differ in nothing else, so a model cannot tell them apart by an accident of the scene.
    """
    if len(packets := cut_short(scene, last.rule.label, last.packets)):
        harmless = Episode(replace(last.rule, label=BENIGN), packets, last.begin_s)
        around = [_during(each, last.begin_s - _REMEMBERED_S, harmless.end_s) for each in ordinary]
        recording.add(scene, around, [*earlier, harmless])


def _play_first_steps(recording: Recording, scene: Scene, episode: Episode, times: int) -> None:
    """Alone and several times, so that an attack's first flows are far more often harmless."""
    starts = [cut_short(scene, episode.rule.label, episode.packets) for _ in range(times)]
    period_s = episode.end_s - episode.begin_s + PAUSE_S
    for turn, packets in enumerate(starts):
        packets["time_s"] += turn * period_s - episode.begin_s
    recording.add(scene, starts, [])
