"""Small formulas that several rewrites need, in the forms that an NPU gets right."""

import functools

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import resized, shape_of

# The powers that are written as products. An NPU's Pow(-0, 2) is -4.
WHOLE_EXPONENTS = range(1, 17)


def added(editor: Editor, *terms: ir.Value | None) -> ir.Value:
    """The sum of those that are given."""
    given = [term for term in terms if term is not None]
    return functools.reduce(lambda total, term: editor.op("Add", total, term), given)


def times(editor: Editor, value: ir.Value, factor: float) -> ir.Value:
    return value if factor == 1 else editor.op("Mul", value, factor)


def power(editor: Editor, x: ir.Value, exponent: float) -> ir.Value:
    if exponent == 1:
        return x
    if exponent not in WHOLE_EXPONENTS:
        return editor.op("Sqrt", x) if exponent == 0.5 else editor.op("Pow", x, float(exponent))
    half = power(editor, x, exponent // 2)
    square = editor.op("Mul", half, half)
    return editor.op("Mul", square, x) if exponent % 2 else square


def remainder(editor: Editor, x: ir.Value, divisor: ir.Value | int) -> ir.Value:
    """Of integers, with the sign of `x`. An NPU's Mod is in fp16, and these are exact to 2**24."""
    by = np.array(divisor, np.int32) if isinstance(divisor, int) else divisor
    return editor.op("Sub", x, editor.op("Mul", editor.op("Div", x, by), by))


def with_zeros(editor: Editor, value: ir.Value, axis: int, before: int, after: int) -> ir.Value:
    """By Concat. An NPU's Pad is estimated to be slower, and may leave old memory at the end."""
    if not (before or after):
        return value
    dtype = (value.dtype or ir.DataType.FLOAT).numpy()
    first, last = (
        [np.zeros(resized(shape_of(value), axis, count), dtype)] if count else []
        for count in (before, after)
    )
    return editor.op("Concat", *first, value, *last, axis=axis)
