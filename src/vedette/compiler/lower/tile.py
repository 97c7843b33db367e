"""A tile is the set of records that a schedule works on at once.

Values are stored feature-major, with vector lanes across records, so most operations are written
once, as the code for one record. The one-row schedule is a tile of one record and one lane.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from vedette.compiler.loops import IS_64_BIT, Buffer, Expr, Scalar, Storage, const, index
from vedette.compiler.target import Target
from vedette.compiler.writer import Writer
from vedette.graph import Array

Position = Expr | int
_UNROLLED_FEATURES, _UNROLLED_CLASSES = 4, 6


@dataclass(frozen=True)
class Tensor:
    """`at(feature, row)` gives one feature of the records from `row` on, a lane for each.

    Element-wise operations return one of these without storing it, which fuses them.
    """

    width: int
    scalar: Scalar
    at: Callable[[Position, Position], Expr]
    least: Array | None = field(default=None, kw_only=True)  # a bound for each feature, if known
    # Reading it costs no more than reading a copy, so none is made however often it is used.
    is_free: bool = field(default=False, kw_only=True)
    # For one record: `adjacent(feature, lanes)` gives neighbouring features, if they lie together.
    adjacent: Callable[[Position, int], Expr] | None = field(default=None, kw_only=True)

    def part(self, start: Position, width: int) -> Tensor:
        whole = self.adjacent
        return Tensor(
            width,
            self.scalar,
            lambda feature, row: self.at(index(start) + feature, row),
            is_free=self.is_free,
            adjacent=whole and (lambda feature, lanes: whole(index(start) + feature, lanes)),
        )


@dataclass(frozen=True)
class Stored(Tensor):
    buffer: Buffer
    address: Callable[[Position, Position], Expr]

    def one(self, feature: Position, row: Position) -> Expr:
        return self.buffer.load(self.address(feature, row))


@dataclass(frozen=True)
class Tile:
    code: Writer
    target: Target
    rows: int
    lanes: int
    across_features: bool = False  # the lanes hold adjacent features of one record
    # The graph has no batch schedule, whose order of sums this one would have to keep.
    alone: bool = False
    # Emits requests for so many more floats of the next tile's records. The first long loop
    # takes it, so that memory is read while the arithmetic runs.
    prefetches: list[Callable[[int], None]] = field(default_factory=list)

    def padded(self, width: int) -> int:
        """One row has its lanes across features, and needs room for whole vectors of them."""
        return width + -width % self.target.lanes if self.rows == 1 else width

    def view(self, buffer: Buffer, width: int, stride: Position, start: Position = 0) -> Stored:
        def address(feature: Position, row: Position) -> Expr:
            return index(start) + index(feature) * index(stride) + index(row)

        def at(feature: Position, row: Position) -> Expr:
            return buffer.load(address(feature, row), self.lanes)

        def adjacent(feature: Position, lanes: int) -> Expr:
            return buffer.load(address(feature, 0), lanes)

        together = adjacent if self.rows == 1 and index(stride).equals_const(1) else None
        return Stored(width, buffer.scalar, at, buffer, address, is_free=True, adjacent=together)

    def allocate(self, name: str, width: int, scalar: Scalar = Scalar.F32) -> Stored:
        buffer = self.code.stack(name, scalar, self.padded(width) * self.rows)
        return self.view(buffer, width, self.rows)

    def put(self, tensor: Stored, feature: Position, row: Position, value: Expr) -> None:
        self.code.store(tensor.buffer, tensor.address(feature, row), value)

    @contextmanager
    def each_vector(self) -> Iterator[Expr]:
        with self.code.loop("row", self.rows, self.lanes) as row:
            yield row

    def each_span(self, width: int) -> Iterator[tuple[Expr, int]]:
        """Covers `width` features with (first, lanes), in vectors. The last two may overlap."""
        lanes = min(self.target.lanes, 1 << width.bit_length() - 1)
        with self.code.loop("feature", width - width % lanes, lanes) as feature:
            yield feature, lanes
        if width % lanes:
            yield index(width - lanes), lanes

    def each_feature(self, tensor: Tensor, start: int = 0) -> Iterator[Position]:
        """Without a loop, a compiler keeps the values in registers."""
        if self.alone:
            most = _UNROLLED_FEATURES * (self.target.lanes > 1)
        else:
            most = _UNROLLED_CLASSES * (self.target.is_device and not self.target.saves_flash)
        if tensor.width <= most:
            yield from range(start, tensor.width)
        else:
            with self.code.loop("feature", tensor.width, start=start) as feature:
                yield feature

    def copy(self, source: Tensor, destination: Stored, first_feature: Position = 0) -> None:
        if self.alone and source.adjacent and destination.adjacent:
            for feature, lanes in self.each_span(source.width):
                self.put(destination, feature + first_feature, 0, source.adjacent(feature, lanes))
            return
        for at in self.each_feature(source):
            with self.each_vector() as row:
                self.put(destination, index(at) + first_feature, row, source.at(at, row))

    def stored(self, tensor: Tensor, *, on_stack: bool = False) -> Stored:
        if isinstance(tensor, Stored) and (tensor.buffer.storage is Storage.STACK or not on_stack):
            return tensor
        result = self.allocate("values", tensor.width, tensor.scalar)
        self.copy(tensor, result)
        return result

    def by_word_size(
        self, width: int, fast: Callable[[], Tensor], small: Callable[[], Tensor]
    ) -> Stored:
        """For C, which may meet either kind of CPU: `fast` on one of 64 bits, else `small`."""
        result = self.allocate("totals", width)
        with self.code.when(IS_64_BIT):
            self.copy(fast(), result)
        with self.code.otherwise():
            self.copy(small(), result)
        return result

    def side_by_side(self, tensor: Tensor) -> Callable[[Position, int], Expr]:
        """The tensor's `adjacent`, after a copy if it has none."""
        adjacent = tensor.adjacent or self.stored(tensor, on_stack=True).adjacent
        assert adjacent is not None, "only one record's features lie side by side"
        return adjacent

    def per_feature(self, name: str, values: Array) -> Callable[[Position], Expr]:
        """A constant for each feature, lined up with the lanes."""
        if (values == values[0]).all():
            return lambda _: const(values[0].item(), Scalar(values.dtype.name), self.lanes)
        buffer = self.code.constant(name, values)
        if self.across_features:
            return lambda feature: buffer.load(feature, self.lanes)
        return lambda feature: buffer.load(feature).splat(self.lanes)

    def flags(self, name: str, values: Array) -> Callable[[Position], Expr]:
        buffer = self.code.constant(name, values.astype(np.uint8))
        return lambda feature: (buffer.load(feature) > 0).splat(self.lanes)

    def number(self, value: float, scalar: Scalar = Scalar.F32) -> Expr:
        return const(value, scalar, self.lanes)

    def filled(self, width: int, value: float, scalar: Scalar = Scalar.F32) -> Tensor:
        return Tensor(width, scalar, lambda *_: self.number(value, scalar))

    def starting_from(self, name: str, values: Array) -> Stored:
        """A copy of `values` for each record, to add to."""
        value_of, scalar = self.per_feature(name, values), Scalar(values.dtype.name)
        return self.stored(Tensor(len(values), scalar, lambda feature, _: value_of(feature)))

    def map(
        self,
        tensor: Tensor,
        function: Callable[[Expr, Position], Expr],
        scalar: Scalar = Scalar.F32,
    ) -> Tensor:
        """Apply `function(value, feature)` to every element, when it is needed."""

        def at(feature: Position, row: Position) -> Expr:
            return function(self.code.let("x", tensor.at(feature, row)), feature)

        return Tensor(tensor.width, scalar, at)

    def reduce(
        self, name: str, tensor: Tensor, start: float, combine: Callable[[Expr, Expr], Expr]
    ) -> Stored:
        """Fold each record's features into one with `combine(so_far, value)`."""
        result = self.allocate(name, 1)
        if self.alone and self.target.lanes > 1 and tensor.adjacent and not tensor.is_free:
            tensor = self.stored(tensor)
        with self.each_vector() as row:
            so_far = self.code.let(name, self.number(start))
            for feature in self.each_feature(tensor):
                self.code.set(so_far, combine(so_far, self.code.let("x", tensor.at(feature, row))))
            self.put(result, 0, row, so_far)
        return result

    def sum(self, tensor: Tensor) -> Stored:
        return self.reduce("sum", tensor, 0, lambda total, value: total + value)
