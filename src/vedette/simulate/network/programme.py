"""Which activities and attacks share a scene, and how a sensor sees them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vedette.console import progress
from vedette.simulate.network.attacks import ATTACKS, Attack
from vedette.simulate.network.benign import ACTIVITIES, Activity
from vedette.simulate.network.recording import Recording, record, stage
from vedette.simulate.network.scene import Choice, Scene, join
from vedette.simulate.network.vantage import any_vantage, joined_late

DEFAULT_PACKETS = 1_000_000
_ACTIVITIES_AT_LEAST = 60  # of the largest size that fit in a file
_LARGEST_ACTIVITY = 40_000
_LONGEST_ACTIVITY_S = 900
_WITH_ATTACK, _IN_IPV6, _JOINED_LATE = 0.6, 0.15, 0.15


def write(path: Path, records: int | None = None, seed: int = 0) -> None:
    """Write about `records` packets to `path`, and their labels beside it."""
    random, packets = np.random.default_rng(seed), records or DEFAULT_PACKETS
    largest = min(packets // _ACTIVITIES_AT_LEAST, _LARGEST_ACTIVITY)
    activities, classes = _dealt(random, ACTIVITIES), _dealt(random, list(ATTACKS.values()))
    with record(path) as recording, progress("Generating traffic", None) as advance:
        while recording.packets < packets:
            # Many small scenes teach more than a few large ones.
            budget = largest // random.choice((1, 4, 10, 10))
            scene = Scene(random, budget, is_ipv6=random.random() < _IN_IPV6)
            has_attack = not recording.packets or scene.chance(_WITH_ATTACK)
            attack = scene.pick(*next(classes)) if has_attack else None
            count = scene.pick(0, 1, 1, 2) if attack else scene.pick(1, 2, 3, 4)
            _play(recording, scene, [next(activities) for _ in range(count)], attack)
            advance(f"{recording.packets:,} packets")


def _dealt(random: np.random.Generator, deck: Sequence[Choice]) -> Iterator[Choice]:
    """Each in turn before any comes again, so that a small file is varied too."""
    while True:
        yield from (deck[at] for at in random.permutation(len(deck)))


def _play(
    recording: Recording, scene: Scene, activities: list[Activity], attack: Attack | None
) -> None:
    vantage, ordinary, episodes = any_vantage(scene), [], []
    for activity in activities:
        activity(scene)
        packets = scene.take()
        packets = packets[packets["time_s"] < _LONGEST_ACTIVITY_S]
        if scene.chance(_JOINED_LATE):
            packets = joined_late(scene, packets)
        ordinary.append(vantage.see(scene, packets, is_attack=False))
    if attack:
        times = join(ordinary)["time_s"] if ordinary else np.zeros(0)
        at_s = scene.random.choice(times) if len(times) else 0
        rule = attack(scene)
        episodes.append(stage(rule, vantage.see(scene, scene.take(), is_attack=True), at_s))
    recording.add(scene, ordinary, episodes)
