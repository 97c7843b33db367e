"""What a suite is given: its sizes, data and peers, a folder that lasts, and the contest."""

import math
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.harness.results import Row
from benchmarks.harness.timing import Turn, fastest

SIZES = ("small", "usual", "ten-times")
VEDETTE = "Vedette"
TOLERANCE = 1e-4


@dataclass
class Bench:
    """A suite runs in a folder of its own, which is thrown away. Only `work` lasts."""

    work: Path
    seed: int
    data: Path | None = None
    size: list[str] | None = None
    only: str = ""
    cpu_time: bool = False
    prepare: bool = False
    lleaves: Path | None = None
    nfstream: Path | None = None
    is_confined: bool = False  # to a network of its own, with only loopback
    skipped: list[str] = field(default_factory=list)

    def sizes[T](self, small: T | None, usual: T | None, ten_times: T | None) -> list[T]:
        given = zip(SIZES, (small, usual, ten_times), strict=True)
        return [each for name, each in given if each is not None and name in (self.size or SIZES)]

    def wants(self, work: str) -> bool:
        return self.only.lower() in work.lower()

    def wanted[T](self, works: Mapping[str, T], on: str = "") -> Iterator[tuple[str, T]]:
        """`on` names the data, and joins each work's name."""
        named = {f"{work}; {on}" if on else work: each for work, each in works.items()}
        return ((work, each) for work, each in named.items() if self.wants(work))

    def needs(self, name: str, present: object, remedy: str) -> bool:
        if not present and (note := f"{name} (needs {remedy})") not in self.skipped:
            self.skipped.append(note)
        return bool(present)

    def has(self, name: str, *, modules: str = "", programs: str = "") -> bool:
        missing = [module for module in modules.split() if not find_spec(module)]
        missing += [program for program in programs.split() if not shutil.which(program)]
        return self.needs(name, not missing, ", ".join(missing))

    def public(self, pattern: str) -> list[Path]:
        found = sorted(self.data.glob(pattern)) if self.data else []
        self.needs(pattern, found, "--data")
        return found

    def kept(self, name: str, write: Callable[[Path], object]) -> Path:
        """A file that is made once for each seed. It appears last of what `write` makes."""
        path = self.work / f"seed-{self.seed}" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.work) as folder:
                write(Path(folder, name))
                for made in sorted(Path(folder).iterdir(), key=lambda made: made.name == name):
                    made.rename(path.with_name(made.name))
        return path

    def remembered[T](self, name: str, make: Callable[[], T]) -> T:
        path = self.kept(f"{name}.pickle", lambda path: path.write_bytes(pickle.dumps(make())))
        return pickle.loads(path.read_bytes())

    def contest(
        self,
        work: str,
        interface: str,
        size: tuple[int, str],
        ours: Turn,
        peers: Iterable[tuple[str, Turn]] = (),
        *,
        rounds: int = 2,
        check: Callable[[], object] = lambda: None,
        **targets: Any,
    ) -> Row:
        """A peer, or `VEDETTE`, may enter again at other settings, and is shown at its fastest.

        `check` looks at what the runs wrote. The targets are those of `Row`.
        """
        if self.prepare:
            return Row(work, interface, *size, math.nan)
        entrants = [(VEDETTE, ours), *peers]
        costs = fastest([turn for _, turn in entrants], rounds)
        check()
        best: dict[str, float] = {}
        for (name, _), cost in zip(entrants, costs, strict=True):
            best[name] = min(cost.cpu_s if self.cpu_time else cost.wall_s, best.get(name, math.inf))
        own_s = best.pop(VEDETTE)
        return Row(work, interface, *size, own_s, best, memory_bytes=costs[0].peak_bytes, **targets)


def yardstick(name: str, turn: Turn) -> list[tuple[str, Turn]]:
    """Something that does less than the job, or another job, and only gives a sense of scale."""
    return [(f"{name} (yardstick)", turn)]


def require_agreement(name: str, got: Any, expected: Any, least_share: float = 1) -> None:
    """Classes must be the same, and probabilities close. Of two classes, one's may be left out."""
    if len(got) != len(expected):
        raise AssertionError(f"{name} gives {len(got):,} answers, not {len(expected):,}")
    got, expected = (np.reshape(each, (len(expected), -1)) for each in (got, expected))
    expected = expected[:, -got.shape[1] :]
    same = np.abs(got - expected) <= TOLERANCE if got.dtype.kind == "f" else got == expected
    if (share := same.all(axis=1).mean()) < least_share:
        raise AssertionError(f"{name} agrees on only {share:.2%} of the answers")
