"""Put rounded matrices into a graph: behind a DequantizeLinear for an NPU, or in MatMulNBits."""

from collections.abc import Sequence
from typing import cast

import ml_dtypes
import numpy as np

from npubench.models.graph.builder import Builder
from npubench.models.graph.view import DEQUANTIZE
from npubench.models.runtime import Array
from npubench.models.schemes.grids import Rounded, side_by_side

# MatMulNBits may round its activations to 8 bits, which is what makes it fast on a CPU.
INT8_ACTIVATIONS = 4


def add_product(
    builder: Builder, name: str, x: str, matrices: Sequence[Array | Rounded], output: str
) -> str:
    """`x` times these matrices, side by side. Those of one kind become one product."""
    rounded = [matrix for matrix in matrices if isinstance(matrix, Rounded)]
    if not rounded:
        joined = np.concatenate(cast(Sequence[Array], matrices), axis=1)
        return builder.op("MatMul", x, joined, name=name, outputs=[output])
    if len(rounded) < len(matrices) or len({matrix.grid.bits for matrix in rounded}) > 1:
        names = [f"{name}/{position}" for position in range(len(matrices))]
        parts = [
            add_product(builder, own, x, [matrix], f"{own}/out")
            for own, matrix in zip(names, matrices, strict=True)
        ]
        return builder.op("Concat", *parts, name=name, outputs=[output], axis=-1)
    matrix = side_by_side(rounded)
    if matrix.grid.for_npu:
        weights = add_dequantized(builder, f"{name}/weights", matrix)
        return builder.op("MatMul", x, weights, name=name, outputs=[output])
    (rows, columns), grid = matrix.integers.shape, matrix.grid
    sizes = {"K": rows, "N": columns, "bits": grid.bits, "block_size": grid.block}
    return builder.op(
        "MatMulNBits",
        x,
        packed(matrix),
        grid.scales.T,
        name=name,
        outputs=[output],
        domain="com.microsoft",
        accuracy_level=INT8_ACTIVATIONS,
        **sizes,
    )


def add_dequantized(builder: Builder, name: str, matrix: Rounded) -> str:
    grid = matrix.grid
    integers = matrix.integers.astype(ml_dtypes.int4 if grid.bits == 4 else np.int8)
    if len(grid.scales) == 1:
        return builder.op(DEQUANTIZE, integers, grid.scales[0], name=name, axis=1)
    return builder.op(DEQUANTIZE, integers, grid.scales, name=name, axis=0, block_size=grid.block)


def packed(matrix: Rounded) -> Array:
    """As MatMulNBits stores it: unsigned, by column and block, and a byte's low half first."""
    grid = matrix.grid
    unsigned: Array = (matrix.integers - np.int16(grid.limits[0])).astype(np.uint8)
    unsigned = np.pad(unsigned, ((0, -len(unsigned) % grid.block), (0, 0)))
    if grid.bits == 4:
        unsigned = unsigned[::2] | unsigned[1::2] << 4
    return unsigned.T.reshape(unsigned.shape[1], len(grid.scales), -1)
