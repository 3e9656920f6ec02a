"""Masks as small sums. A Where or an IsNaN on attention's full scores is many times slower.

Every form here keeps the answer of a row that is wholly masked: equal weights after a finite
constant, NaN after -inf, and zeros behind a guard. The scores themselves are taken to be finite.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import (
    ELEMENTWISE,
    constant,
    only_user,
    operand,
    producer,
    setting,
    shape_of,
)
from npubench.models.graph.products import is_product
from npubench.models.rewrites.arithmetic import added
from npubench.models.rewrites.mask_sites import LEAST_MASK

# A score that is added to a constant of this size leaves it as it is.
_ABSORBS = 1e30
# Two constants of this size overflow fp16, so on an NPU they may act as -inf.
_OVERFLOWS = 3e4
_ON_THE_WAY = ("Add", "Sub", "Mul", "Div", "Max", "Where", "Cast", "Reshape")


@dataclass(frozen=True)
class _Fill:
    """A Where that keeps `kept`, and puts one constant in the other positions."""

    condition: ir.Value
    keeps_if: bool
    kept: ir.Value
    constant: float


def add_masks(editor: Editor) -> None:
    for where in editor.nodes("Where"):
        if (fill := _fill(where)) and fill.constant <= -LEAST_MASK:
            after = only_user(where.outputs[0], "Where")
            is_merged = after is not None and _is_continued(where, after)
            if not is_merged and _leads_to_softmax(where.outputs[0]):
                _as_sum(editor, where, fill)
    for add in editor.nodes("Add"):
        if _leads_to_softmax(add.outputs[0]):
            _shrink_term(editor, add)
    for softmax in editor.nodes("Softmax"):
        if _is_over_rows(softmax):
            _drop_guard(editor, softmax)


def _is_continued(where: ir.Node, after: ir.Node) -> bool:
    """Whether the next Where puts the same constant in more places, so that the two are one."""
    first, second = _fill(where), _fill(after)
    is_same = first is not None and second is not None and first.constant == second.constant
    return is_same and only_user(where.outputs[0], "Where") is after


def _as_sum(editor: Editor, where: ir.Node, fill: _Fill) -> None:
    result, fills = where.outputs[0], [fill]
    while (before := producer(fills[-1].kept, "Where")) and _is_continued(before, where):
        where = before
        fills += filter(None, [_fill(before)])
    scores = fills[-1].kept
    # Two finite masks add up to more than either, which tells in a row that they wholly hide.
    is_masked = "mask" in _sources(scores) and fill.constant > -math.inf
    if is_masked or not shape_of(scores) or shape_of(scores) != shape_of(result):
        return
    shown = editor.once(_shown, *((own.condition, own.keeps_if) for own in fills))
    if fill.constant > -math.inf:
        softmax = only_user(result, "Softmax")
        is_last = softmax and _is_over_rows(softmax) and not result.is_graph_output()
        if is_last and (flattened := _with_rows_zeroed(editor, scores, shown)):
            scores = flattened
        elif fill.constant > -_ABSORBS:
            scores = editor.op("Mul", scores, editor.once(_as_floats, shown, result.dtype))
    mask = editor.once(_added_mask, shown, fill.constant, result.dtype)
    editor.replace(result, editor.op("Add", scores, mask))


def _with_rows_zeroed(editor: Editor, scores: ir.Value, shown: ir.Value) -> ir.Value | None:
    """Scores of 0 in each wholly hidden row, by zeroing its query. None if they are no product."""
    node = scores.producer()
    if node is None or len(scores.uses()) > 1 or scores.is_graph_output():
        return None
    if node.op_type == "MatMul" and all(len(shape_of(value)) > 1 for value in node.inputs):
        queries = editor.op("Mul", operand(node), editor.once(_open_rows, shown, scores.dtype))
        return editor.again(node, [queries, operand(node, 1)])
    if node.op_type in ("Mul", "Div") and _scalar(operand(node, 1)):
        unscaled = _with_rows_zeroed(editor, operand(node), shown)
        return unscaled and editor.again(node, [unscaled, operand(node, 1)])
    return None


def _shrink_term(editor: Editor, add: ir.Node) -> None:
    for scores, mask in (add.inputs, add.inputs[::-1]):
        is_full = shape_of(scores) and shape_of(scores) == shape_of(add.outputs[0])
        if scores and mask and is_full and _sources(mask) == {"mask"}:
            if _size(small := editor.once(_smallest, mask)) < _size(mask):
                editor.replace(add.outputs[0], editor.op("Add", scores, small))
            return


def _drop_guard(editor: Editor, softmax: ir.Node) -> None:
    """A guard zeroes the weights that are NaN, or that a mask hides."""
    weights, dtype = softmax.outputs[0], softmax.outputs[0].dtype
    users = [node for node in weights.consumers() if node.op_type != "IsNaN"]
    if len(users) != 1 or users[0].op_type != "Where" or weights.is_graph_output():
        return
    guarded, fill = users[0].outputs[0], _fill(users[0])
    if fill is None or fill.constant != 0 or shape_of(guarded) != shape_of(weights):
        return
    test = producer(fill.condition, "IsNaN")
    finds_nan = test is not None and operand(test) is weights and not fill.keeps_if
    terms = _terms(operand(softmax))
    masks = [term for term in terms if "mask" in _sources(term, _OVERFLOWS)]
    rest = [term for term in terms if term not in masks]
    if any("product" in _sources(mask) for mask in masks) or (test and not finds_nan):
        return
    open_rows = None
    if len(masks) > 1 or any(_may_be_infinite(mask) for mask in masks):
        if shape_of(weights) not in map(shape_of, rest):
            return
        mask = editor.once(added, *(editor.once(_smallest, term) for term in masks))
        open_rows = editor.once(_open_rows, editor.once(_above_infinity, mask), dtype)
        scores = added(editor, *rest, editor.once(_without_closed_rows, mask, open_rows))
        weights = editor.again(softmax, [scores])
    if not finds_nan:
        shown = editor.once(_shown, (fill.condition, fill.keeps_if))
        weights = editor.op("Mul", weights, editor.once(_as_floats, shown, dtype))
    product = None if guarded.is_graph_output() else only_user(guarded, "MatMul")
    if product and operand(product, 1) is not guarded and len(shape_of(operand(product, 1))) > 1:
        # The product has the same rows, and is smaller.
        guarded, weights = product.outputs[0], editor.again(product, [weights, product.inputs[1]])
    editor.replace(guarded, editor.op("Mul", weights, open_rows) if open_rows else weights)


def _fill(where: ir.Node) -> _Fill | None:
    for kept, filled in ((1, 2), (2, 1)):
        if (value := _scalar(operand(where, filled))) is not None:
            is_live = constant(where.inputs[kept]) is None
            return (
                _Fill(operand(where), kept == 1, operand(where, kept), value) if is_live else None
            )
    return None


def _scalar(value: ir.Value) -> float | None:
    """The value of a constant that is the same everywhere."""
    array = constant(value)
    return float(array.flat[0]) if array is not None and len(np.unique(array)) == 1 else None


def _leads_to_softmax(value: ir.Value) -> bool:
    while node := only_user(value, *_ON_THE_WAY):
        value = node.outputs[0]
    return any(node.op_type == "Softmax" for node in value.consumers())


def _is_over_rows(softmax: ir.Node) -> bool:
    rank = len(shape_of(softmax.outputs[0]))
    return rank > 1 and setting(softmax, "axis", -1) in (-1, rank - 1)


def _terms(value: ir.Value) -> list[ir.Value]:
    """What was added up to give these scores."""
    add = producer(value, "Add")
    if add is None or "product" not in _sources(value):
        return [value]
    return [*_terms(operand(add)), *_terms(operand(add, 1))]


def _sources(value: ir.Value, least: float = LEAST_MASK) -> set[str]:
    """Whether its floats come from a "product", and from what may be a "mask" of this size."""
    kinds, seen, left = set[str](), {value}, [value]
    while left:
        value = left.pop()
        node, array = value.producer(), constant(value)
        if value.dtype is not None and not value.dtype.is_floating_point():
            continue
        if array is not None:
            if (np.abs(array.astype(float)) >= least).any():
                kinds.add("mask")
        elif node is None or node.op_type == "Log":
            kinds.add("mask")
        elif is_product(node.op_type):
            kinds.add("product")
        else:
            left += (new := {given for given in node.inputs if given} - seen)
            seen |= new
    return kinds


def _size(value: ir.Value) -> int:
    return math.prod(shape_of(value))


def _smallest(editor: Editor, value: ir.Value) -> ir.Value:
    """A tensor that broadcasts to this one, without the axes along which that only repeats."""
    if (array := constant(value)) is not None:
        for axis in range(array.ndim):
            if (array == (first := array.take([0], axis))).all():
                array = first
        return editor.constant(array) if array.size < _size(value) else value
    node = value.producer()
    if node is None or not shape_of(value):
        return value
    if node.op_type == "Expand" or (node.op_type == "Tile" and _only_broadcasts(node)):
        return editor.once(_smallest, operand(node)) if shape_of(operand(node)) else value
    if node.op_type in ELEMENTWISE:
        inputs = [given and editor.once(_smallest, given) for given in node.inputs]
        if inputs != list(node.inputs) and shape_of(smaller := editor.again(node, inputs)):
            return smaller
    return value


def _only_broadcasts(tile: ir.Node) -> bool:
    sizes = zip(shape_of(operand(tile)), shape_of(tile.outputs[0]), strict=False)
    return all(before in (1, after) for before, after in sizes)


def _shown(editor: Editor, *conditions: tuple[ir.Value, bool]) -> ir.Value:
    """True where each condition has its given value."""
    (condition, wanted), *others = conditions
    shown = editor.once(_smallest, condition)
    shown = shown if wanted else editor.op("Not", shown)
    return editor.op("And", shown, _shown(editor, *others)) if others else shown


def _as_floats(editor: Editor, shown: ir.Value, dtype: ir.DataType) -> ir.Value:
    return editor.op("Cast", shown, to=int(dtype))


def _added_mask(editor: Editor, shown: ir.Value, hiding: float, dtype: ir.DataType) -> ir.Value:
    return editor.op("Where", shown, np.array(0, dtype.numpy()), np.array(hiding, dtype.numpy()))


def _open_rows(editor: Editor, shown: ir.Value, dtype: ir.DataType) -> ir.Value:
    """1 for each row that shows any position, and 0 for the others."""
    floats = editor.once(_as_floats, shown, dtype)
    return editor.reduce("ReduceMax", floats, [-1]) if shape_of(shown) else floats


def _above_infinity(editor: Editor, mask: ir.Value) -> ir.Value:
    """By the mask's own conditions where it shows them, since an NPU may have no infinity."""
    if (array := constant(mask)) is not None:
        return editor.constant(array > -math.inf)
    if where := producer(mask, "Where"):
        values = [_scalar(operand(where, position)) for position in (1, 2)]
        if values in ([0, -math.inf], [-math.inf, 0]):
            return editor.once(_shown, (operand(where), values[0] == 0))
    if (add := producer(mask, "Add")) and all(_is_switch(term) for term in add.inputs):
        return editor.op("And", *(editor.once(_above_infinity, term) for term in add.inputs))
    return editor.op("Not", editor.op("Equal", mask, -math.inf))


def _may_be_infinite(mask: ir.Value | None) -> bool:
    if where := producer(mask, "Where"):
        return any(map(_may_be_infinite, where.inputs[1:]))
    return (array := constant(mask)) is None or not np.isfinite(array).all()


def _is_switch(mask: ir.Value | None) -> bool:
    """Whether it holds only 0 and -inf. Finite masks may overflow when they are added."""
    node = producer(mask, "Where", "Add")
    if node is None:
        return (array := constant(mask)) is not None and np.isin(array, (0, -math.inf)).all().item()
    return all(map(_is_switch, node.inputs[-2:]))


def _without_closed_rows(editor: Editor, mask: ir.Value, open_rows: ir.Value) -> ir.Value:
    """A row of -inf would give NaN, which no later product could make 0."""
    if _is_switch(mask) and mask.dtype:
        # This needs no test of the rows, which the compiler has no estimate for.
        hiding = float(np.finfo(mask.dtype.numpy()).min) / 2
        return _added_mask(editor, editor.once(_above_infinity, mask), hiding, mask.dtype)
    return editor.op("Where", editor.op("Cast", open_rows, to=int(ir.DataType.BOOL)), mask, 0.0)
