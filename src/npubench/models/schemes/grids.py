"""The values that a quantized matrix can hold, and the search for their scales.

A matrix has its inputs first. A block is a run of rows in one column, and has one scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from npubench.models.runtime import Array

# The shares of a block's largest weight that the end of its range is tried at.
_CLIPS = (1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7)
# An NPU stores a block's scale as a whole multiple of its column's, up to this. The largest in each
# column must be exactly this, or its compiler rounds the scales again and says nothing.
_MOST_MULTIPLE = 16
TINY = 1e-12


@dataclass(frozen=True)
class Grid:
    bits: int
    # The rows that share a scale. The last block may be shorter.
    block: int
    # By block and column.
    scales: Array
    # The integers that stand for zero, likewise. Without them the grid is signed and symmetric.
    zeros: Array | None = None
    signed: bool = True
    # Whether it is for a product with integer activations. Otherwise it is for MatMulNBits.
    for_npu: bool = False

    @property
    def limits(self) -> tuple[int, int]:
        low = -(2 ** (self.bits - 1)) if self.signed else 0
        return low, low + 2**self.bits - 1

    @property
    def dtype(self) -> str:
        return "int8" if self.signed else "uint8"

    def by_row(self, by_block: Array, rows: int) -> Array:
        return by_block if len(by_block) == 1 else by_block.repeat(self.block, axis=0)[:rows]

    def nearest(self, matrix: Array) -> "Rounded":
        steps = np.rint(matrix / self.by_row(self.scales, len(matrix)))
        if self.zeros is not None:
            steps += self.by_row(self.zeros, len(matrix))
        return Rounded(steps.clip(*self.limits).astype(self.dtype), self)


@dataclass(frozen=True)
class Rounded:
    integers: Array
    grid: Grid

    def values(self) -> Array:
        grid, steps = self.grid, self.integers.astype(np.float32)
        if grid.zeros is not None:
            steps -= grid.by_row(grid.zeros, len(steps))
        steps *= grid.by_row(grid.scales, len(steps))
        return steps

    def __mul__(self, by_column: Array) -> "Rounded":
        return replace(self, grid=replace(self.grid, scales=self.grid.scales * by_column))


def side_by_side(parts: Sequence[Rounded]) -> Rounded:
    """The columns of several matrices on grids of one kind, which are symmetric."""
    scales = np.concatenate([part.grid.scales for part in parts], axis=1)
    integers = np.concatenate([part.integers for part in parts], axis=1)
    return Rounded(integers, replace(parts[0].grid, scales=scales))


def npu_block(rows: int, wanted: int | None) -> int:
    """An NPU takes only whole blocks. Without those, a column is one block."""
    return wanted if wanted and rows % wanted == 0 else rows


def symmetric(
    matrix: Array, bits: int, block: int, importance: Array | None, *, for_npu: bool
) -> Grid:
    """The scales with the least squared error, in which each row counts by its `importance`.

    On a CPU a scale may be negative, which puts the range's longer side at the largest weight.
    """
    count, half = -(-len(matrix) // block), 2 ** (bits - 1)
    missing = ((0, count * block - len(matrix)), (0, 0))
    blocks = np.pad(matrix, missing).reshape(count, block, -1)
    counts = np.ones(len(matrix), np.float32) if importance is None else importance
    counts = np.pad(counts, missing[0]).reshape(count, 1, block)
    low, high = blocks.min(axis=1), blocks.max(axis=1)
    if for_npu:
        full = np.maximum(np.maximum(low / -half, high / (half - 1)), TINY)
    else:
        full = np.where(-low > high, low, np.maximum(high, TINY)) / -half

    def best(candidates: Sequence[Array]) -> Array:
        if len(candidates) == 1:
            return candidates[0]
        errors = []
        for scales in candidates:
            steps = blocks / scales[:, None]
            steps -= np.rint(steps).clip(-half, half - 1)
            errors.append((counts @ np.square(steps, out=steps))[:, 0] * scales**2)
        return np.asarray(np.choose(np.argmin(errors, axis=0), candidates))

    # With 8 bits, clipping gains nothing.
    scales = best([full * np.float32(clip) for clip in (_CLIPS if bits < 8 else _CLIPS[:1])])
    if for_npu and count > 1:
        unit = scales.max(axis=0) / _MOST_MULTIPLE
        multiples = scales / unit
        scales = best([near(multiples).clip(min=1) * unit for near in (np.floor, np.ceil)])
    return Grid(bits, block, scales, for_npu=for_npu)
