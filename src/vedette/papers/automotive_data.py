"""The Automotive Ethernet Intrusion Dataset as published, or generated traffic in its place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
from numpy.random import Generator

from vedette.console import listing
from vedette.learn.avtp.windows import ROWS
from vedette.papers.protocol import is_whole
from vedette.simulate.avtp import attacks, talkers
from vedette.sources.avtp.labels import Replayed
from vedette.sources.avtp.recordings import Recorded, read_whole
from vedette.sources.inputs import Stream, find_files, open_streams

# Section 5: benign and injected frames.
PUBLISHED_FRAMES = {"indoors": (446_372, 196_894), "driving": (1_494_257, 376_236)}
_REPLAYED = r"single.mpeg.frame"
_UNATTACKED = r"(indoors|driving).*(original|benign)"
_CAPTURE = re.compile(r"(.*)\.pcap(ng)?(\.(gz|bz2|xz|zst))?")
_TRAINING_TALKERS, _TEST_TALKERS, _GENUINE_FRAMES = 600, 60, 400
_STRETCHES, _STRETCH_FRAMES = 50, 500


@dataclass(frozen=True)
class Data:
    """A capture's frames are one sequence whatever their stream, as in the paper."""

    train: list[Recorded]
    test: list[Recorded]
    notes: list[str]
    is_generated: bool = False
    # Real captures that are too few to stand in for the data set, and are only tested on.
    samples: tuple[Recorded, ...] = ()


def _captures(folder: Path | None) -> dict[str, Stream]:
    """By name. One of each, since a folder may hold an archive and its contents too."""
    if folder is None or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    named = (
        (_CAPTURE.fullmatch(PurePath(s.name).name.lower()), s)
        for s in open_streams(find_files([folder]))
    )
    return {name[1]: stream for name, stream in named if name}


def find(folder: Path | None, seed: int) -> Data:
    captures = _captures(folder)

    def named(pattern: str) -> list[Stream]:
        return [stream for name, stream in captures.items() if re.search(pattern, name)]

    def read(streams: list[Stream]) -> list[Recorded]:
        whole = (read_whole(stream, labels) for labels in replayed for stream in streams)
        return [capture for capture in whole if len(capture) > ROWS]

    replayed = [Replayed(stream) for stream in named(_REPLAYED)[:1]]
    found = {part: named(f"{part}.*injected") for part in PUBLISHED_FRAMES}
    parts = [read(streams) for streams in found.values()]
    if not all(parts):
        return _generated(seed, (*parts[0], *parts[1], *read(named(_UNATTACKED))))
    notes = []
    for (name, published), part in zip(PUBLISHED_FRAMES.items(), parts, strict=True):
        total, injected = sum(map(len, part)), sum(int(each.injected.sum()) for each in part)
        files = listing(PurePath(stream.name).name for stream in found[name])
        notes.append(
            f"{name}: {total - injected:,} benign and {injected:,} injected frames, from {files}."
        )
        if not is_whole(total, sum(published)):
            notes.append(f"NOT COMPARABLE: the paper has {published[0]:,} and {published[1]:,}.")
    return Data(parts[0], parts[1], notes)


def stretches(captures: Sequence[Recorded]) -> list[Recorded]:
    """Pieces spread evenly over each capture, for a quick test."""
    count = max(1, _STRETCHES // len(captures))
    return [
        capture[start : start + _STRETCH_FRAMES]
        for capture in captures
        for start in range(0, len(capture) - ROWS, max(_STRETCH_FRAMES, len(capture) // count))
    ]


def _attacked(random: Generator) -> Recorded:
    talker, first = talkers.camera(random), int(random.integers(256))
    traffic = talkers.send(talker, first + _GENUINE_FRAMES, random)[first:]
    during = range(_GENUINE_FRAMES * 3 // 5, _GENUINE_FRAMES)
    traffic = attacks.replay(talker, traffic, during, random)
    return Recorded.of(traffic.frames, traffic.labels)


def _generated(seed: int, samples: tuple[Recorded, ...]) -> Data:
    random = np.random.default_rng(seed)
    train, test = (
        [_attacked(random) for _ in range(n)] for n in (_TRAINING_TALKERS, _TEST_TALKERS)
    )
    note = (
        "NOT COMPARABLE: this is GENERATED traffic, as no folder with single-MPEG-frame.pcap and "
        f"injected indoors and driving captures was given. Training has {len(train)} talkers under "
        f"the paper's replay; the test has {len(test)} others, and half of its windows are benign."
    )
    return Data(train, test, [note], is_generated=True, samples=samples)
