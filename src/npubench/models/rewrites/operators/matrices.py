"""Operators that are products of matrices at heart, which is what an NPU does best.

Where an operator maps one axis linearly, the CPU gives the matrix: it is the operator's answer to
an identity matrix. So every mode and rounding rule is the runtime's own.
"""

import itertools
import math
import string
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, dtype_of, operand, optional, setting, shape_of
from npubench.models.rewrites.arithmetic import times
from npubench.models.rewrites.folding import on_cpu
from npubench.models.rewrites.operators.bodies import stacked, unstacked
from npubench.models.runtime import Array

# The side of the largest matrix that is made, which then takes 32 MB in fp16.
_LONGEST = 4096
_MOST_STEPS = 512
_LARGEST_DETERMINANT = 4
_USUAL_COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
# A tensor, and a letter for each of its axes.
_Term = tuple[ir.Value, str]


def resize(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, shape, result = operand(node), shape_of(operand(node)), shape_of(node.outputs[0])
    given = [optional(node, position) for position in (1, 2, 3)]
    roi, scales, sizes = arrays = list(map(constant, given))
    is_live = any(value and array is None for value, array in zip(given, arrays, strict=True))
    if is_live or not result or dtype_of(x).kind != "f" or _is_usual_resize(node, shape, result):
        return []
    axes = [axis % len(shape) for axis in setting(node, "axes") or range(len(shape))]
    noise = np.random.default_rng(0).random(shape, np.float32)
    expected = on_cpu(editor, node, [noise, roi, scales, sizes])
    for index, axis in enumerate(axes):
        if (size := shape[axis]) == result[axis] and not _crops(node):
            continue
        if max(size, result[axis]) > _LONGEST:
            return []
        own: list[Array | None] = [np.eye(size, dtype=np.float32), None, None, None]
        if roi is not None and _crops(node):
            own[1] = np.array([0, roi[index], 1, roi[index + len(axes)]], roi.dtype)
        if scales is not None and scales.size:
            own[2] = np.array([1, scales[index]], np.float32)
        else:
            own[3] = np.array([size, result[axis]], np.int64)
        named = {"axes": [0, 1], "keep_aspect_ratio_policy": "stretch"}
        changed = {name: value for name, value in named.items() if name in node.attributes}
        if not (answer := on_cpu(editor, node, own, **changed)):
            return []
        noise = np.moveaxis(np.tensordot(noise, answer[0], (axis, 0)), -1, axis)
        x = _mapped(editor, x, axis, answer[0])
    # Not every form takes its axes one by one: some fill the border, or share one scale.
    is_same = expected and noise.shape == result and np.allclose(noise, expected[0], atol=1e-4)
    return [x] if is_same else []


def dft(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, length, named = operand(node), optional(node, 1), optional(node, 2)
    *shape, parts = shape_of(x)
    by_default = np.array(setting(node, "axis", 1) if editor.opset < 20 else -2)
    given = by_default if named is None else constant(named)
    if given is None or (length and constant(length) is None):
        return []
    axis = given.item() % (len(shape) + 1)
    if (width := shape[axis] * parts) > _LONGEST:
        return []
    basis = np.eye(width, dtype=np.float32).reshape(width, -1, parts)
    changed = {"axis": 1} if "axis" in node.attributes else {}
    if not (answer := on_cpu(editor, node, [basis, constant(length)], **changed)):
        return []
    others = [other for other in range(len(shape)) if other != axis]
    order, outer = [*others, axis, len(shape)], [shape[other] for other in others]
    # With a 2-D matrix the provider merges the Reshapes into the product, and fails to compile it.
    rows = editor.reshape(_transposed(editor, x, order), (1, math.prod(outer), width))
    product = editor.op("MatMul", rows, answer[0].reshape(1, width, -1).astype(dtype_of(x)))
    spectrum = editor.reshape(product, (*outer, *answer[0].shape[1:]))
    return [_transposed(editor, spectrum, np.argsort(order).tolist())]


def gemm(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The NPU's own has no factors."""
    alpha, beta, bias = setting(node, "alpha", 1.0), setting(node, "beta", 1.0), optional(node, 2)
    if (alpha, beta) == (1, 1) or dtype_of(operand(node)).kind != "f":
        return []
    result = times(editor, editor.again(node, node.inputs[:2], alpha=1.0, beta=1.0), alpha)
    return [editor.op("Add", result, editor.op("Mul", bias, beta)) if bias and beta else result]


def einsum(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The provider knows only a few equations, and makes the same products of those."""
    values = list(filter(None, node.inputs))
    names, wanted = _subscripts(setting(node, "equation"), [len(shape_of(x)) for x in values])
    terms = list(zip(values, names, strict=True))
    sizes = {pair for x, name in terms for pair in zip(name, shape_of(x), strict=True)}
    broadcasts = len(sizes) > len(dict(sizes))
    if broadcasts or dtype_of(values[0]).kind != "f" or any(len({*n}) < len(n) for n in names):
        return []
    total, *others = terms
    for index, term in enumerate(others):
        total = _product(editor, total, term, wanted + "".join(names[index + 2 :]), dict(sizes))
    return [_arranged(editor, total, wanted)]


def determinant(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """As the sum over all permutations, which are few enough only for small matrices."""
    x = operand(node)
    *batch, _, size = shape_of(x)
    if size > _LARGEST_DETERMINANT:
        return []
    columns = np.array(list(itertools.permutations(range(size))))
    signs = np.linalg.det(np.eye(size)[columns]).round().astype(dtype_of(x))
    flat = editor.reshape(x, (math.prod(batch), size * size))
    factors = editor.op("Gather", flat, columns + size * np.arange(size), axis=1)
    products = editor.reshape(editor.reduce("ReduceProd", factors, [2]), shape_of(factors)[:2])
    return [
        editor.reshape(editor.reduce("ReduceSum", editor.op("Mul", products, signs), [1]), batch)
    ]


def rnn(editor: Editor, node: ir.Node) -> list[ir.Value]:
    op, (x, _, _, bias, lengths, start) = editor.op, (optional(node, i) for i in range(6))
    (steps, _, _), (directions, size, _) = shape_of(x), shape_of(node.inputs[1])
    activations = setting(node, "activations", ["Tanh"] * 2)
    is_padded = lengths is not None and not np.all(constant(lengths) == steps)
    if is_padded or steps > _MOST_STEPS or setting(node, "layout") or setting(node, "clip"):
        return []
    if not {*activations} <= {"Tanh", "Relu", "Sigmoid"}:
        return []
    histories, ends = [], []
    for side in range(directions):
        chosen = np.array(side)
        weights, recurrence = (op("Transpose", op("Gather", w, chosen)) for w in node.inputs[1:3])
        terms = op("MatMul", x, weights)
        if bias is not None:
            terms = op(
                "Add", terms, op("Add", *editor.split(op("Gather", bias, chosen), 0, [size] * 2))
            )
        order = -1 if side or setting(node, "direction") == "reverse" else 1
        state, history = start and op("Gather", start, chosen), []
        for term in unstacked(editor, terms, 0)[::order]:
            total = op("Add", term, op("MatMul", state, recurrence)) if state else term
            history.append(state := op(activations[side], total))
        histories.append(stacked(editor, history[::order], 0))
        ends.append(state)
    return [stacked(editor, histories, 1), stacked(editor, ends, 0)]


def _crops(resize: ir.Node) -> bool:
    return bool(setting(resize, "coordinate_transformation_mode") == "tf_crop_and_resize")


def _is_usual_resize(node: ir.Node, shape: Sequence[int], result: Sequence[int]) -> bool:
    """Whether the NPU takes it."""
    coordinates = setting(node, "coordinate_transformation_mode", "half_pixel")
    is_special = any(setting(node, name) for name in ("antialias", "exclude_outside"))
    if setting(node, "mode") == "cubic" and any(np.less(result, shape)):
        return False
    is_image = 3 <= len(shape) <= 5 and shape[:2] == result[:2]
    return is_image and coordinates in _USUAL_COORDINATES and not is_special


def _mapped(editor: Editor, x: ir.Value, axis: int, matrix: Array) -> ir.Value:
    """`matrix` has a row for each position along the axis, and a column for each new one."""
    if np.array_equal(matrix, np.eye(len(matrix))[:, matrix.argmax(0)]):
        return editor.op("Gather", x, matrix.argmax(0), axis=axis)
    order = [*(other for other in range(len(shape_of(x))) if other != axis), axis]
    product = editor.op("MatMul", _transposed(editor, x, order), matrix.astype(dtype_of(x)))
    return _transposed(editor, product, np.argsort(order).tolist())


def _transposed(editor: Editor, x: ir.Value, order: list[int]) -> ir.Value:
    return x if order == sorted(order) else editor.op("Transpose", x, perm=order)


def _subscripts(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with further letters in place of `...`."""
    left, arrow, wanted = equation.replace(" ", "").partition("->")
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    names = left.split(",")
    counts = [rank - len(name.replace("...", "")) for name, rank in zip(names, ranks, strict=True)]
    spare = "".join(c for c in string.ascii_letters if c not in equation)[: max(counts)]
    filled = (n.replace("...", spare[len(spare) - c :]) for n, c in zip(names, counts, strict=True))
    return list(filled), wanted.replace("...", spare)


def _arranged(editor: Editor, term: _Term, wanted: str) -> ir.Value:
    """With these axes in this order, and summed over the others."""
    x, letters = term
    if summed := [axis for axis, letter in enumerate(letters) if letter not in wanted]:
        x = editor.op("ReduceSum", x, summed, keepdims=0)
    left = [letter for letter in letters if letter in wanted]
    return _transposed(editor, x, [left.index(letter) for letter in wanted])


def _product(editor: Editor, a: _Term, b: _Term, needed: str, sizes: dict[str, int]) -> _Term:
    batch = "".join(c for c in a[1] if c in b[1] and c in needed)
    inner = "".join(c for c in a[1] if c in b[1] and c not in needed)
    rows = "".join(c for c in a[1] if c not in b[1] and c in needed)
    columns = "".join(c for c in b[1] if c not in a[1] and c in needed)

    def as_matrices(term: _Term, *groups: str) -> ir.Value:
        shape = [math.prod(sizes[letter] for letter in group) for group in groups]
        return editor.reshape(_arranged(editor, term, "".join(groups)), shape)

    factors = as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns)
    product, letters = editor.op("MatMul" if inner else "Mul", *factors), batch + rows + columns
    return editor.reshape(product, [sizes[letter] for letter in letters]), letters
