"""Dimensions that an exporter wrote as formulas, such as `past_sequence_length + 1`.

Planning reads this, so onnx_ir is imported only for a model that has one.
"""

import functools
import math
import re
from collections.abc import Mapping
from fractions import Fraction

from npubench.errors import CellError

# A hyphen or a slash between two words, as in `batch-size`, is more likely part of a name.
_ARITHMETIC = re.compile(r"[+(]|(?<!\*)\*(?!\*)|\s[-/]|[-/]\s*\d+$")


@functools.cache
def symbols(dimension: str) -> tuple[str, ...]:
    """The names that a dimension is worked out from. A plain name is its own."""
    if not _ARITHMETIC.search(dimension):
        return (dimension,)
    from onnx_ir import SymbolicDim

    try:
        return tuple(sorted(SymbolicDim(dimension).free_symbols()))
    except ValueError:
        return (dimension,)


def size_of(dimension: str, sizes: Mapping[str, int]) -> int | str:
    """Its size, rounded down, or the dimension itself if it is still open."""
    if dimension in sizes:
        return sizes[dimension]
    if not set(symbols(dimension)) <= set(sizes):
        return dimension
    from onnx_ir import SymbolicDim

    value = str(SymbolicDim(dimension).evaluate(sizes))
    if not re.fullmatch(r"\d+(/\d+)?", value):
        message = f"The dimension '{dimension}' works out as {value}. Give other sizes."
        raise CellError("failed", message)
    return math.floor(Fraction(value))
