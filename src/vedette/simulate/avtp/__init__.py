"""Generated AVTP streams: talkers, their faults, and attacks on them. They only go to files."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

from vedette.atomic import atomic_write
from vedette.graph import Array
from vedette.simulate import pcap
from vedette.simulate.avtp.attacks import LABELS
from vedette.simulate.avtp.scenes import USUAL_ATTACKS, scene
from vedette.simulate.avtp.talkers import Traffic, any_talker, camera
from vedette.sources.inputs import LABELS_SUFFIX

_RECORDS = 100_000
_FEWEST_SCENES, _SCENE_FRAMES = 12, (300, 20_000)
_START_US = 1_767_322_800_000_000


def write(path: Path, records: int | None, seed: int) -> None:
    """One talker after another, most of them attacked, and a label for each frame."""
    names = np.array([f"{name}\n".encode() for name in LABELS], object)
    with atomic_write(path) as capture, atomic_write(Path(f"{path}{LABELS_SUFFIX}")) as labels:
        pcap.write_header(capture)
        labels.write(b"label\n")
        for traffic in _scenes(records or _RECORDS, seed):
            pcap.write_frames(capture, traffic.time_us, with_checksums(traffic.frames))
            labels.write(b"".join(names[traffic.labels]))


def with_checksums(frames: Array) -> Array:
    return np.hstack([frames, np.array([*map(zlib.crc32, frames)], "<u4")[:, None].view(np.uint8)])


def _scenes(records: int, seed: int) -> Iterator[Traffic]:
    random, now_us = np.random.default_rng(seed), _START_US
    frames = int(np.clip(records // (2 * _FEWEST_SCENES), *_SCENE_FRAMES))
    attacks = cycle(USUAL_ATTACKS)
    while records:
        talker = camera(random) if now_us == _START_US else any_talker(random)
        traffic = scene(random, frames, next(attacks), talker)[:records]
        if len(traffic):
            traffic = replace(traffic, time_us=traffic.time_us - traffic.time_us[0] + now_us)
            records, now_us = records - len(traffic), int(traffic.time_us[-1]) + 1
            yield traffic
