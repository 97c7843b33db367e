"""A detector with its compiled code. Polars is imported only when a table is read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from vedette import kinds
from vedette.compiler import Kernel
from vedette.console import log
from vedette.detect.verdicts import Verdicts, verdict_kernel
from vedette.errors import VedetteError
from vedette.graph import Array, Detector, Input, file
from vedette.sources.reading import Reading

if TYPE_CHECKING:
    from vedette.evaluate import Metrics
    from vedette.evaluate.labelled import Judged

FilePath = str | PathLike[str]
_FLOAT32, _INT32 = np.dtype(np.float32), np.dtype(np.int32)
_PROBABILITIES, _CLASS = 0, 2  # among the outputs of a verdict graph
# Below this, copying column-major rows costs less than compiling a second kernel.
_ROWS_WORTH_A_COLUMN_KERNEL = 100_000


class Model:
    """A trained detector. It compiles on first use, and is safe to share between threads."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._row_shape, self._class_count = (len(detector.inputs),), len(detector.classes)
        self._names = np.array(detector.classes, object)
        self._fast_shape = None if detector.graph.states else self._row_shape

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.detector,)

    def __repr__(self) -> str:
        return f"<vedette.Model: {len(self.inputs)} inputs, classes {list(self.classes)}>"

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.detector.inputs

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.classes

    @property
    def benign(self) -> tuple[str, ...]:
        return self.detector.benign

    @property
    def threshold(self) -> float | None:
        return self.detector.threshold

    @property
    def card(self) -> dict[str, Any]:
        return self.detector.card

    @cached_property
    def size_bytes(self) -> int:
        return len(file.to_bytes(self.detector))

    @cached_property
    def verdicts(self) -> Kernel:
        """Rows to probabilities, scores and class indices."""
        return verdict_kernel(self.detector)

    @cached_property
    def _rows_kernel(self) -> Kernel:
        return Kernel(self.detector.graph)

    @cached_property
    def _class_kernel(self) -> Kernel:
        graph = self.detector.verdict_graph
        return Kernel(replace(graph, outputs=(graph.outputs[_CLASS],)))

    def scores(self, rows: Array) -> Array:
        """Class probabilities for rows of raw values, in the order of `inputs`. One thread.

        A category is its index in the input's vocabulary (-1 if unseen), and NaN is missing.
        A C-contiguous float32 array is read in place.
        """
        if _is_native(rows):
            shape = rows.shape
            if shape[1:] == self._fast_shape:
                result: Array = np.empty((shape[0], self._class_count), _FLOAT32)
                self._rows_kernel.unchecked(shape[0], rows, result)
                return result
            if shape == self._fast_shape:
                result = np.empty(self._class_count, _FLOAT32)
                self._rows_kernel.unchecked(1, rows, result)
                return result
        result = self._run(self._as_rows(rows), _PROBABILITIES)
        return result[0] if np.ndim(rows) == 1 else result

    def _run(self, table: Array, output: int) -> Array:
        if table.flags.f_contiguous and len(table) >= _ROWS_WORTH_A_COLUMN_KERNEL:
            return self.verdicts(table)[output]
        return (self._class_kernel if output == _CLASS else self._rows_kernel)(table)[0]

    def _as_rows(self, rows: Any) -> Array:
        if hasattr(rows, "columns"):
            raise VedetteError(
                "scores takes an array; for a frame, use scores(model.features(frame))"
            )
        try:
            with np.errstate(over="ignore"):
                if type(rows) is np.ndarray:  # with no mask, and so at a tenth of the cost
                    table = np.asarray(rows, _FLOAT32)
                else:
                    table = np.ma.filled(np.ma.asarray(rows, _FLOAT32), np.nan)
        except (TypeError, ValueError) as error:
            raise VedetteError(f"expected an array of numbers: {error}") from None
        if table.ndim not in (1, 2) or table.shape[-1:] != self._row_shape:
            raise VedetteError(
                f"expected rows of {len(self.inputs)} values, in the order of model.inputs; "
                f"got an array of shape {table.shape}"
            )
        return np.atleast_2d(table)

    def judge_records(self, reading: Reading) -> Iterator[Verdicts]:
        kind = kinds.choose(reading, self.detector.source)
        return kinds.module(kind).verdicts(reading, self.detector)

    def features(self, data: Any) -> Array:
        """A path, several paths or a frame, as the array that `scores` takes."""
        batches = [batch.features for batch in self.judge_records(Reading.of(data))]
        return np.ascontiguousarray(
            np.concatenate(batches or [np.empty((0, *self._row_shape), _FLOAT32)])
        )

    def predict(self, data: Any) -> Array:
        """The class name of each record. `data` is a path, several paths, a frame or an array."""
        if _is_native(data) and data.shape[1:] == self._fast_shape:
            chosen = np.empty(len(data), _INT32)
            self._class_kernel.unchecked(len(data), data, chosen)
        elif isinstance(data, np.ndarray) or _lists_numbers(data):
            chosen = self._run(self._as_rows(data), _CLASS)[:, 0]
        else:
            is_empty = hasattr(data, "shape") and not len(data)
            batches = () if is_empty else self.judge_records(Reading.of(data))
            chosen = np.concatenate([np.empty(0, _INT32), *(batch.classes for batch in batches)])
        return self._names[chosen]

    def judge(self, reading: Reading) -> Judged:
        from vedette.evaluate.labelled import judge

        return judge(self.detector, self.judge_records(reading), reading)

    def evaluate(
        self,
        data: Any,
        *,
        label: str | None = None,
        labels: FilePath | None = None,
        benign: object = None,
    ) -> Metrics:
        """Accuracy and the other figures, on labelled data."""
        return self.judge(labelled(data, label, labels, benign)).metrics

    def save(self, path: FilePath) -> None:
        file.save(self.detector, Path(path))

    def export(
        self, path: FilePath, to: str | None = None, *, target: str | None = None, check: Any = None
    ) -> list[Path]:
        """Write the model as "c", "object", "onnx" or "tflite", and return the export's files.

        Without `to`, the suffix names the format: .c, .o, .onnx or .tflite.
        `check` is data to check the export on as well: a path, paths, a frame or an array.
        """
        from vedette.export import export

        rows = check
        if check is not None:
            rows = self._as_rows(check) if isinstance(check, np.ndarray) else self.features(check)
        result = export(self.detector, to, path, target=target, rows=rows)
        if not result.check:
            log.warning("the export is unchecked: there is no %s", result.lacks)
        return list(result.files)


def _is_native(rows: Any) -> bool:
    """Compiled code can read these in place."""
    return type(rows) is np.ndarray and rows.dtype == _FLOAT32 and rows.flags.c_contiguous


def _lists_numbers(data: Any) -> bool:
    return isinstance(data, list | tuple) and not any(isinstance(p, str | PathLike) for p in data)


def labelled(data: Any, column: object, labels: FilePath | None, benign: object) -> Reading:
    return Reading.of(
        data,
        labelled=True,
        label_column=None if column is None else str(column),
        labels=None if labels is None else Path(labels),
        benign=names(benign),
    )


def names(given: object) -> tuple[str, ...]:
    """An option that takes several names: a sequence, or one text with commas."""
    if given is None:
        return ()
    if isinstance(given, str):
        return tuple(name.strip() for name in given.split(","))
    return tuple(map(str, given)) if isinstance(given, Iterable) else (str(given),)
