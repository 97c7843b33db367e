"""Which of an input's columns and labels a training set is made of."""

from dataclasses import dataclass

from vedette.sources.labels import BENIGN

MAX_TRAINING_ROWS = 500_000


@dataclass(frozen=True)
class TableOptions:
    label: str | None = None
    benign: tuple[str, ...] = ()  # an empty name stands for rows with an empty label
    binary: bool = False
    families: bool | None = None  # group labels into attack families; None: as the data set does
    features: tuple[str, ...] = ()  # use just these columns
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    benign_only: bool = False  # a label is optional, and constant columns stay
    max_rows: int = MAX_TRAINING_ROWS

    def __post_init__(self) -> None:
        """pandas may name a column by a number."""
        if self.label is not None:
            object.__setattr__(self, "label", str(self.label))
        for option in ("features", "keep", "drop"):
            object.__setattr__(self, option, tuple(map(str, getattr(self, option))))

    @property
    def empty_label(self) -> str | None:
        return BENIGN if "" in self.benign else None
