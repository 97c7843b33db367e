"""Frames injected into a stream whose own counters carry on."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from vedette.graph import Array
from vedette.simulate.avtp.talkers import (
    Talker,
    Traffic,
    carries_mpeg,
    joined,
    log_uniform,
    number,
    send,
    source_packets,
)
from vedette.sources.avtp import layout
from vedette.sources.labels import BENIGN

REPLAY, CLIP, LONE, FLOOD = "replay", "replayed clip", "lone frame", "flood"
REWRITTEN, FORGED = "rewritten replay", "forged replay"
LABELS = (BENIGN, REPLAY, CLIP, LONE, FLOOD, REWRITTEN, FORGED)
PAPER_FRAMES = 36
_CONTINUITY = 7  # in a source packet

# Each takes the talker, its traffic, and the stretch of that traffic to attack.
Attack = Callable[[Talker, Traffic, range, Generator], Traffic]


def replay(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    """The paper's attack: the first picture of an earlier session, again and again."""
    recorded = send(talker, PAPER_FRAMES, random, first_frames=PAPER_FRAMES).frames
    return _injected(traffic, *_repeated(recorded, during, random), REPLAY)


def clip(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    recorded = _recording(talker, traffic, during, random)
    return _injected(traffic, *_repeated(recorded, during, random), CLIP)


def lone(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    count = 1 + int(len(during) / log_uniform(random, 20, 1000))
    before = np.sort(random.integers(during.start, during.stop, count))
    recorded = _recording(talker, traffic, during, random)
    return _injected(traffic, recorded[random.integers(len(recorded), size=count)], before, LONE)


def flood(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    """One recorded frame: unchanged, with counters that run, or with random ones."""
    count = int(log_uniform(random, 200, 3000))
    frames = np.repeat(_recording(talker, traffic, during, random)[:1], count, axis=0)
    counters = ("fixed", "running", "random")[random.integers(3)]
    if counters == "running":
        number(frames, np.arange(count))
    elif counters == "random":
        number(frames, random.integers(256, size=count))
        if random.random() < 0.5:
            frames[:, _clock_of(frames)] = random.integers(256, size=(count, 4))
    genuine = min(len(during), 1 + int(count / log_uniform(random, 1, 10_000)))
    before = np.sort(random.integers(during.start, during.start + genuine, count))
    return _injected(traffic, frames, before, FLOOD)


def rewritten(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    """A replay whose sequence, block and continuity counters go on from the genuine frames'.

    An attacker in the path also renumbers the genuine frames, so that no number comes twice.
    """
    result = _renumbered(talker, traffic, during, random, REWRITTEN)
    if random.random() < 0.3:
        first = int(result.frames[0, layout.SEQUENCE])
        number(result.frames, first + np.arange(len(result)))
    return result


def forged(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Traffic:
    """The timestamps are copied too. Only the genuine frames that follow give it away."""
    result = _renumbered(talker, traffic, during, random, FORGED)
    rows, last = _after_genuine(result, FORGED)
    clock = _clock_of(result.frames)
    result.frames[rows, clock] = result.frames[last, clock]
    return result


ATTACKS: dict[str, Attack] = {
    REPLAY: replay,
    CLIP: clip,
    LONE: lone,
    FLOOD: flood,
    REWRITTEN: rewritten,
    FORGED: forged,
}


def _clock_of(frames: Array) -> slice:
    return layout.SOURCE_TIMESTAMP if carries_mpeg(frames) else layout.TIMESTAMP


def _recording(talker: Talker, traffic: Traffic, during: range, random: Generator) -> Array:
    """Some frames from earlier in this session, or from anywhere in another."""
    length = int(log_uniform(random, 4, 150))
    earlier = traffic.frames[: during.start][traffic.labels[: during.start] == 0]
    if len(earlier) < 4 * length or random.random() < 0.5:
        earlier = send(talker, 256 + 2 * length, random).frames
    start = random.integers(len(earlier) - 2 * length)
    return earlier[start : start + length]


def _repeated(recorded: Array, during: range, random: Generator) -> tuple[Array, Array]:
    """The frames over and over, and the genuine frame that each comes before.

    Genuine frames separate the replays, and runs of them cut into most.
    """
    apart = log_uniform(random, 12, 250)
    cuts, longest_cut = log_uniform(random, 0.3, 20), int(log_uniform(random, 2, 40))
    shape = 1 + int(len(during) / apart), len(recorded)
    is_cut = random.random(shape) < cuts / len(recorded)
    genuine = is_cut * random.integers(1, max(1, int(longest_cut / max(1, cuts))) + 2, shape)
    genuine[:, 0] = apart * random.uniform(0.6, 1.4, shape[0])
    genuine[0, 0] = 0
    before = during.start + np.cumsum(genuine)
    before = before[before < during.stop]
    return recorded[np.arange(len(before)) % len(recorded)], before


def _injected(traffic: Traffic, frames: Array, before: Array, label: str) -> Traffic:
    labels = np.full(len(frames), LABELS.index(label), np.uint8)
    both = joined(Traffic(frames, traffic.time_us[before], labels), traffic)
    return both[np.argsort(np.concatenate([before, np.arange(len(traffic))]), kind="stable")]


def _after_genuine(traffic: Traffic, label: str) -> tuple[Array, Array]:
    """The frames with this label that follow a genuine one, and the latest such for each."""
    last = np.maximum.accumulate(np.where(traffic.labels == 0, np.arange(len(traffic)), -1))
    rows = np.flatnonzero((traffic.labels == LABELS.index(label)) & (last >= 0))
    return rows, last[rows]


def _renumbered(
    talker: Talker, traffic: Traffic, during: range, random: Generator, label: str
) -> Traffic:
    recorded = send(talker, PAPER_FRAMES, random, first_frames=PAPER_FRAMES).frames
    if random.random() < 0.5:
        recorded = _recording(talker, traffic, during, random)
    result = _injected(traffic, *_repeated(recorded, during, random), label)
    rows, last = _after_genuine(result, label)
    if not len(rows):
        return result
    frames, genuine = result.frames[rows], result.frames[last]
    number(frames, genuine[:, layout.SEQUENCE] + (rows - last))
    if carries_mpeg(frames):
        controls = source_packets(frames)[..., _CONTINUITY]
        sent = (rows - last - 1)[:, None] * controls.shape[1] + np.arange(controls.shape[1]) + 1
        controls[:] = controls & 0xF0 | (source_packets(genuine)[:, -1:, _CONTINUITY] + sent) % 16
    result.frames[rows] = frames
    return result
