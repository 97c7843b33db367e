"""The loop nest shared by everything shaped like a matrix product.

A block of sums stays in registers while the inputs stream past. In a batch the lanes run across
records and each weight is broadcast; for one row they run across outputs and each input is. Both
add in the same order, so a record's score does not depend on the batch it came in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vedette.compiler.loops import Buffer, Expr, index
from vedette.compiler.lower.tile import Stored, Tile
from vedette.graph import Array

# Enough independent sums to hide the latency of a multiply-add on two ports.
_SUMS_FOR_ONE_ROW = 8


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

    def emit(
        self,
        x: Stored,
        start: Callable[[Site], Expr],
        step: Callable[..., Expr],
        finish: Callable[[Site, Expr], None],
        after_block: Callable[[Expr, int], None] = lambda first, width: None,
    ) -> None:
        """`step(sum, input, *weights)` gives the next sum; it gets one weight from each matrix."""
        code, lanes = self.tile.code, self.tile.target.lanes
        depth, outputs = self.matrices[0].shape
        packed = [self._pack(matrix) for matrix in self.matrices]
        one_row = self.tile.rows == 1
        prefetch = self.tile.prefetches.pop() if self.tile.prefetches else lambda: None

        def block(first: Expr, width: int, row: Expr) -> None:
            rows = [row + vector * lanes for vector in range(self._row_vectors)]
            offsets = range(0, width, self._outputs_per_register)
            sites = [[Site(first + j, j, r, lanes, one_row) for r in rows] for j in offsets]
            sums = [[code.let("sum", start(site)) for site in line] for line in sites]
            with code.loop("input", depth) as k:
                prefetch()
                inputs = [code.let("x", x.at(k, r).splat(lanes if one_row else 1)) for r in rows]
                for (site, *_), totals in zip(sites, sums, strict=True):
                    at = first * depth + k * width + site.offset
                    weights = [code.let("weight", site.read(buffer, at)) for buffer in packed]
                    for total, value in zip(totals, inputs, strict=True):
                        code.set(total, step(total, value, *weights))
            for line, totals in zip(sites, sums, strict=True):
                for site, total in zip(line, totals, strict=True):
                    finish(site, total)

        def blocks(first: Expr, width: int) -> None:
            with code.loop("row", self.tile.rows, self._row_vectors * lanes) as row:
                block(first, width, row)
            after_block(first, width)

        rest = self.tile.padded(outputs) % self.block_width
        whole = self.tile.padded(outputs) - rest
        if whole:
            with code.loop("output", whole, self.block_width) as first:
                blocks(first, self.block_width)
        if rest:
            blocks(index(whole), rest)
