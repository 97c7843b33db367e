"""The built-in automotive detector beside two rules on sequence numbers."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from vedette import kinds
from vedette.graph import Array
from vedette.learn.avtp.streams import scores_of
from vedette.simulate import pcap
from vedette.simulate.avtp import attacks, faults, talkers
from vedette.simulate.avtp.scenes import scene
from vedette.sources.avtp import layout
from vedette.sources.avtp.recordings import Recorded, by_stream, labelled_inputs, read_whole
from vedette.sources.reading import Reading

FRAMES = 8000
MODEL = kinds.built_in(kinds.AVTP)
_MOST_LOST, _FRAMES_TO_RESYNC = 3, 64

Maker = Callable[[np.random.Generator], talkers.Traffic]


def follows_previous(stream: Recorded) -> Array:
    return np.append(False, np.diff(stream.headers[:, layout.SEQUENCE]) != 1)


def follows_accepted(stream: Recorded) -> Array:
    """The stronger rule. It ignores rejected frames, allows for loss, and finds its place again."""
    numbers = stream.headers[:, layout.SEQUENCE].tolist()
    flags, last, rejected = [], numbers[0] - 1, 0
    for number in numbers:
        flags.append((number - last - 1) % 256 > _MOST_LOST and rejected < _FRAMES_TO_RESYNC)
        last, rejected = (last, rejected + 1) if flags[-1] else (number, 0)
    return np.array(flags)


def figures(streams: list[Recorded]) -> Iterator[str]:
    """Per-frame F1, or with no attack, the share of frames flagged."""
    truth = np.concatenate([stream.injected for stream in streams])
    rules = (np.concatenate([*map(rule, streams)]) for rule in (follows_previous, follows_accepted))
    for flags in (scores_of(MODEL.graph, streams) > MODEL.threshold, *rules):
        f1 = 2 * (flags & truth).sum() / max(1, flags.sum() + truth.sum())
        yield f"{f1:.4f}" if truth.any() else f"{flags.mean():.3%} flagged"


def has_incident(path: Path) -> bool:
    return any(True for _ in vedette.detect(path, model=vedette.Model(MODEL)))


def attacked(
    attack: str, loss: float, pick: Callable, random: np.random.Generator
) -> talkers.Traffic:
    talker = pick(random)
    while talker.stamping is talkers.Stamping.NONE:
        talker = pick(random)
    during = range(int(random.integers(100, FRAMES // 2)), FRAMES)
    traffic = attacks.ATTACKS[attack](talker, talkers.send(talker, FRAMES, random), during, random)
    return faults.with_loss(traffic, loss, random)


def generated(path: Path, count: int, seed: int) -> Iterator[list[str]]:
    makers: dict[str, Maker] = {
        "replay, cameras": partial(attacked, attacks.REPLAY, 0, talkers.camera),
        "replay, cameras, 1% loss": partial(attacked, attacks.REPLAY, 0.01, talkers.camera),
        **{name: partial(attacked, name, 0, talkers.any_talker) for name in attacks.ATTACKS},
        "benign, 1% loss": partial(scene, frames=FRAMES, attack=None, restarts=0, loss=0.01),
        "benign, a restart": partial(scene, frames=FRAMES, attack=None, restarts=1, loss=0),
        "benign, every fault": partial(scene, frames=FRAMES, attack=None, restarts=1),
    }
    for name, make in makers.items():
        random, streams, incidents = np.random.default_rng(seed), [], 0
        for _ in range(count):
            traffic = make(random)
            streams.append(Recorded.of(traffic.frames, traffic.labels))
            with path.open("wb") as file:
                pcap.write_header(file)
                pcap.write_frames(file, 0 * traffic.time_us, streams[-1].headers)
            incidents += has_incident(path)
        yield [name, *figures(streams), f"{incidents} of {count}"]


def real(folder: Path) -> Iterator[list[str]]:
    replayed = next(folder.rglob("*single-MPEG-frame.pcap*"))
    reading = Reading.of(sorted(folder.rglob("*.pcap*")), labels=replayed)
    for stream, labels in labelled_inputs(reading):
        streams, found = by_stream(read_whole(stream, labels)), has_incident(Path(stream.name))
        yield [
            Path(stream.name).name.partition(".")[0],
            *figures(streams),
            "yes" if found else "no",
        ]


def run(bench: Bench) -> Iterator[Table]:
    lines = list(generated(Path("stream.pcap"), bench.sizes(2, 6, 60)[-1], bench.seed))
    lines += [line for folder in bench.public("avtp") for line in real(folder)]
    header = (
        "Traffic",
        "Built-in",
        "Rule: previous + 1",
        "Rule: accepted + 1 to 4",
        "With an incident",
    )
    yield Table("F1 per frame; with no attack, the share of frames flagged:", header, lines)
