"""All that one training run was asked for."""

from dataclasses import dataclass

from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.learn.options import TrainOptions
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading


@dataclass(frozen=True)
class Task:
    columns: TableOptions
    options: TrainOptions
    base: Detector | None = None
    test: Reading | None = None  # only to be checked before the long work, never learnt from

    def __post_init__(self) -> None:
        """An option that would be ignored is refused."""
        if self.base is None and not self.columns.benign_only:
            return
        mode = "--from" if self.base else "--benign-only"
        plain = TrainOptions(budget=self.options.budget, seed=self.options.seed)
        unused = [name for name, value in vars(self.options).items() if value != vars(plain)[name]]
        if self.base:
            of_columns = ("binary", "features", "keep", "drop")
            unused += [name for name in of_columns if getattr(self.columns, name)]
            if self.options.budget.false_positive_rate is not None:
                unused.append("max_fpr")
        if unused:
            raise UsageError(f"--{unused[0].replace('_', '-')} does not go with {mode}")
