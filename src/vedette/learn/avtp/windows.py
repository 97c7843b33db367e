"""The paper's input: 44 rows of byte differences in nibbles, as views into one array of rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vedette.graph import Array
from vedette.sources.avtp.layout import HEADER_BYTES
from vedette.sources.avtp.recordings import Recorded

ROWS, COLUMNS = 44, 2 * HEADER_BYTES
FRAMES = ROWS + 1


@dataclass(frozen=True)
class Windows:
    """A window is an attack if any of its 45 frames is injected, as in the authors' code."""

    differences: Array  # a row for each frame, and rows of zeros before each stream
    starts: Array  # each window's first row
    injected: Array  # how many of each window's frames

    @property
    def labels(self) -> Array:
        return self.injected > 0

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Array | slice) -> Windows:
        return replace(self, starts=self.starts[chosen], injected=self.injected[chosen])

    def images(self) -> Array:
        """A copy, so ask for a batch at a time."""
        rows = sliding_window_view(self.differences, (ROWS, HEADER_BYTES))[self.starts, 0]
        return np.stack([rows >> 4, rows & 0xF], axis=-1).reshape(-1, ROWS, COLUMNS)

    def sample(self, most: int, seed: int) -> Windows:
        return self[np.sort(np.random.default_rng(seed).permutation(len(self))[:most])]


def injected_per_window(injected: Array) -> Array:
    """For each frame of a stream, how many there are in the window that ends with it."""
    total = np.cumsum(injected)
    total[FRAMES:] -= total[:-FRAMES].copy()
    return total.astype(np.uint8)


def windows_of(streams: Iterable[Recorded]) -> Windows:
    """A window for each frame."""
    rows, starts, counts, total = [], [], [], 0
    for stream in streams:
        rows += [np.zeros((ROWS, HEADER_BYTES), np.uint8), np.diff(stream.headers, axis=0)]
        starts.append(total + np.arange(len(stream)))
        counts.append(injected_per_window(stream.injected))
        total += ROWS + len(stream) - 1
    return Windows(*map(np.concatenate, (rows, starts, counts)))
