"""The loop nest shared by everything shaped like a matrix product.

A block of sums stays in registers while the inputs stream past. In a batch the lanes run across
records and each weight is broadcast; for one row they run across outputs and each input is. Both
add in the same order, so a record's score does not depend on the batch it came in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vedette.compiler.loops import Buffer, Expr, Scalar, index
from vedette.compiler.lower.tile import Position, Stored, Tensor, Tile
from vedette.graph import Array

# Enough independent sums to hide the latency of a multiply-add on two ports.
_SUMS_FOR_ONE_ROW = 8
# With fewer outputs than this, finding the inputs' zeros costs more than it saves.
_OUTPUTS_WORTH_SKIPPING = 16


@dataclass(frozen=True)
class Site:
    """Where one register of sums belongs."""

    output: Expr
    offset: int  # of that output within its block
    row: Expr
    lanes: int
    across_outputs: bool

    def read(self, buffer: Buffer, at: Expr) -> Expr:
        """Per-output constants, lined up with the lanes."""
        if self.across_outputs:
            return buffer.load(at, self.lanes)
        return buffer.load(at).splat(self.lanes)

    def value_of(self, tensor: Stored) -> Expr:
        return tensor.buffer.load(tensor.address(self.output, self.row), self.lanes)


@dataclass(frozen=True)
class Contraction:
    tile: Tile
    matrices: Sequence[Array]  # each has a row per input and a column per output

    @property
    def _row_vectors(self) -> int:
        return min(self.tile.rows // self.tile.lanes, self.tile.target.registers // 8)

    def _row_vectors_for(self, width: int) -> int:
        """A narrow block takes more records at once, to keep as many sums going."""
        vectors, most = self._row_vectors, self.tile.rows // self.tile.lanes
        while vectors < most and 2 * vectors * width <= self._row_vectors * self.block_width:
            vectors *= 2
        return vectors

    @property
    def _outputs_per_register(self) -> int:
        return self.tile.target.lanes if self.tile.rows == 1 else 1

    @property
    def block_width(self) -> int:
        if self.tile.rows == 1:
            return _SUMS_FOR_ONE_ROW * self._outputs_per_register
        free = self.tile.target.registers - self._row_vectors - len(self.matrices) - 1
        return free // self._row_vectors

    def per_output(self, name: str, values: Array) -> Callable[[Site], Expr]:
        buffer = self.tile.code.constant(name, self._pad(values))
        return lambda site: site.read(buffer, site.output)

    def _pad(self, values: Array) -> Array:
        extra = self.tile.padded(values.shape[-1]) - values.shape[-1]
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, extra)])

    def _pack(self, matrix: Array) -> Buffer:
        """Lay the weights out in the order the loops read them."""
        padded = self._pad(matrix)
        blocks = np.split(
            padded, range(self.block_width, padded.shape[1], self.block_width), axis=1
        )
        return self.tile.code.constant("weights", np.concatenate([b.ravel() for b in blocks]))

    def _skipping_pays(self, x: Tensor) -> bool:
        """Many traffic features are zero for a whole tile. A neuron is so only for a single row."""
        outputs = self.matrices[0].shape[1]
        if self.tile.rows == 1:
            return outputs >= max(self.block_width, _OUTPUTS_WORTH_SKIPPING)
        is_first_layer = not isinstance(x, Stored)  # its encoding is still to be computed
        return is_first_layer and outputs >= _OUTPUTS_WORTH_SKIPPING

    def _without_zeros(self, x: Tensor) -> tuple[Stored, Buffer, Expr]:
        """The inputs that are not zero in every record, their numbers, and how many they are."""
        tile, code = self.tile, self.tile.code
        values = tile.allocate("values", x.width, x.scalar)
        numbers = code.stack("kept", Scalar.I32, x.width)
        count = code.let("count", index(0))
        with code.loop("feature", x.width) as feature:
            bits = code.let("bits", tile.number(0, Scalar.U32))
            for row in range(0, tile.rows, tile.lanes):
                value = code.let("x", x.at(feature, row))
                tile.put(values, count, row, value)
                code.set(bits, bits | value.bitcast(Scalar.U32))
            code.store(numbers, count, feature.cast(Scalar.I32))
            code.set(count, count + index((~bits.eq(0)).any()))
        return values, numbers, count

    def emit(
        self,
        x: Tensor,
        start: Callable[[Site], Expr],
        step: Callable[..., Expr],
        finish: Callable[[Site, Expr], None],
        after_block: Callable[[Expr, int], None] = lambda first, width: None,
        skip_zeros: bool = False,
        only: tuple[Position, Position] | None = None,
    ) -> None:
        """`step(sum, input, *weights)` gives the next sum; it gets one weight from each matrix.

        `skip_zeros` says that an input of zero leaves a sum as it is. `only` gives the start
        and the stop of the inputs to use.
        """
        code, lanes = self.tile.code, self.tile.target.lanes
        depth, outputs = self.matrices[0].shape
        packed = [self._pack(matrix) for matrix in self.matrices]
        one_row = self.tile.rows == 1
        prefetch = self.tile.prefetches.pop() if self.tile.prefetches else lambda floats: None
        passes = -(-outputs // self.block_width)
        numbers: Buffer | None = None
        first_input, count = only or (0, depth)
        if skip_zeros and self._skipping_pays(x):
            x, numbers, count = self._without_zeros(x)
        elif ((one_row and lanes > 1) or outputs > self.block_width) and not x.is_free:
            x = self.tile.stored(x)  # with one block each input is read once, and stays fused

        def block(first: Expr, width: int, rows: list[Expr]) -> None:
            offsets = range(0, width, self._outputs_per_register)
            sites = [[Site(first + j, j, r, lanes, one_row) for r in rows] for j in offsets]
            sums = [[code.let("sum", start(site)) for site in line] for line in sites]
            with code.loop("input", count, start=first_input) as k:
                prefetch(-(-len(rows) * lanes // passes))  # as much as this step uses up
                inputs = [code.let("x", x.at(k, r).splat(lanes if one_row else 1)) for r in rows]
                number = index(numbers.load(k)) if numbers else k
                for (site, *_), totals in zip(sites, sums, strict=True):
                    at = first * depth + number * width + site.offset
                    weights = [code.let("weight", site.read(buffer, at)) for buffer in packed]
                    for total, value in zip(totals, inputs, strict=True):
                        code.set(total, step(total, value, *weights))
            for line, totals in zip(sites, sums, strict=True):
                for site, total in zip(line, totals, strict=True):
                    finish(site, total)

        def blocks(first: Expr, width: int) -> None:
            vectors = self._row_vectors_for(width)
            with code.loop("row", self.tile.rows, vectors * lanes) as row:
                block(first, width, [row + vector * lanes for vector in range(vectors)])
            after_block(first, width)

        rest = self.tile.padded(outputs) % self.block_width
        whole = self.tile.padded(outputs) - rest
        if whole:
            with code.loop("output", whole, self.block_width) as first:
                blocks(first, self.block_width)
        if rest:
            blocks(index(whole), rest)
