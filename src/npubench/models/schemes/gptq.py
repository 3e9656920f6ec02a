"""Round a matrix so that its outputs change least, which is not what rounding each weight does.

GPTQ (Frantar and others, 2022) rounds one row at a time, and has the rows that are left make up for
its error. All that it needs of the inputs is their second moments.
"""

import numpy as np
from scipy import linalg

from npubench.models.runtime import Array
from npubench.models.schemes.grids import Grid, Rounded

# Added to each input's energy, as a share of their mean. It keeps the correction from relying on
# what calibration happened not to vary.
_DAMPING = 0.02
# So many rows are corrected one by one. All earlier ones count in a single product.
_ROWS_AT_ONCE = 64


def moments_of(inputs: Array) -> Array:
    """For a matrix's inputs along the last axis. Those of several samples add up."""
    rows = inputs.reshape(-1, inputs.shape[-1])
    return np.asarray(rows.T @ rows)


class Gptq:
    """For the matrices whose inputs have these moments."""

    def __init__(self, moments: Array) -> None:
        energy = np.diag(moments)
        # The strongest inputs come first, while the most rows are left to make up for them.
        self._order = order = np.argsort(-energy, kind="stable")
        backwards = moments[np.ix_(order[::-1], order[::-1])]
        backwards[np.diag_indices(len(order))] += _DAMPING * (energy.mean() or 1)
        lower = linalg.cholesky(backwards.T, lower=True, overwrite_a=True)
        # What an error in each row costs, once the later rows have made up for it.
        self.importance = np.square(np.diag(lower))[::-1][np.argsort(order)]
        # The share of each earlier row's error that each row takes on. This form needs no inverse.
        self._shares = np.ascontiguousarray((lower / np.diag(lower)).T[::-1, ::-1])

    def rounded(self, matrix: Array, grid: Grid) -> Rounded:
        order, shares, (low, high) = self._order, self._shares, grid.limits
        # Each row of weights becomes its error once it is rounded.
        errors, integers = matrix[order], np.empty(matrix.shape, grid.dtype)
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            for row, wanted in enumerate(
                errors[rows] + shares[rows, :first] @ errors[:first], first
            ):
                wanted += shares[row, first:row] @ errors[first:row]
                block = order[row] // grid.block
                scale, zero = grid.scales[block], 0 if grid.zeros is None else grid.zeros[block]
                integers[order[row]] = steps = (np.rint(wanted / scale) + zero).clip(low, high)
                errors[row] -= (steps - zero) * scale
        return Rounded(integers, grid)
