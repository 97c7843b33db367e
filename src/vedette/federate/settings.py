"""The choices that hold for a whole federation."""

import math
from dataclasses import dataclass

from vedette.errors import UsageError

AGGREGATORS = ("geometric-median", "fedavg", "fedprox", "median", "trimmed-mean", "krum")
# Filters of the convolutions, then neurons of the dense layers.
NETWORKS = {"mlp": ((), (64, 64, 32)), "cnn": ((32, 64), (444,))}
# A site checks these too: an update of very few steps shows the rows that it came from.
MIN_STEPS, MAX_STEPS = 20, 10_000
_ROUNDS_SHOWN = 10


def require_one_of(names: tuple[str, ...], value: str, option: str) -> None:
    if value not in names:
        raise UsageError(f"{option} is one of {', '.join(names)}, not {value!r}")


@dataclass(frozen=True)
class Settings:
    aggregator: str = AGGREGATORS[0]
    network: str = "mlp"
    binary: bool = False
    rounds: int = 40
    steps: int = 120  # at each site in each round, however many rows it has
    seed: int = 0

    def __post_init__(self) -> None:
        require_one_of(AGGREGATORS, self.aggregator, "--aggregator")
        require_one_of(tuple(NETWORKS), self.network, "--network")
        if self.rounds < 1 or not MIN_STEPS <= self.steps <= MAX_STEPS:
            raise UsageError(f"--rounds is 1 or more, and --steps {MIN_STEPS} to {MAX_STEPS:,}")

    def is_shown(self, done: int) -> bool:
        """Whether to tell the user how things stand after so many rounds."""
        return done > 0 and not done % math.ceil(self.rounds / _ROUNDS_SHOWN)
