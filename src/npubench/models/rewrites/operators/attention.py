"""ONNX Runtime's fused attention, as the products and softmax that an exporter would write.

Left as they are: an Attention with a cache, a MultiHeadAttention with packed queries, keys or
values, and a GroupQueryAttention whose total length is not constant, or that has its own positions,
a bias, sinks or norms. onnxruntime-genai's were tried only in a small decoder with seeded weights.
"""

from collections.abc import Container

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor, Operand
from npubench.models.graph.nodes import constant, operand, optional, setting, shape_of
from npubench.models.rewrites.arithmetic import added, with_zeros
from npubench.models.rewrites.operators.fused import scaled_product
from npubench.models.rewrites.operators.rotary import counted_from, rotated

# It hides a position from the softmax, and fits in fp16.
_HIDDEN = -10_000.0
# What an attribute holds when its feature is off.
_OFF = (0, -1, "", "NONE")
_MASKED = ("num_heads", "scale", "mask_filter_value", "unidirectional")
_GROUPED = (
    *("num_heads", "kv_num_heads", "scale", "softcap", "causal", "local_window_size"),
    *("do_rotary", "rotary_interleaved", "qk_norm_epsilon"),
)


def self_attention(editor: Editor, node: ir.Node) -> list[ir.Value]:
    x, weights, bias, mask, _, extra = (optional(node, position) for position in range(6))
    if not _has_only(node, (0, 1, 2, 3, 5), (*_MASKED, "qkv_hidden_sizes")):
        return []
    sizes = setting(node, "qkv_hidden_sizes") or [shape_of(weights)[1] // 3] * 3
    products = [editor.op("MatMul", x, piece) for piece in editor.split(operand(node, 1), 1, sizes)]
    q, k, v = _biased_heads(editor, node, products, bias)
    return _masked(editor, node, q, k, v, mask, extra)


def quantized_attention(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Only its first product is in integers."""
    x, weights, bias, x_scale, scale, mask, x_zero, zero = (optional(node, p) for p in range(8))
    if not _has_only(node, range(8), _MASKED):
        return []
    product = scaled_product(editor, (x, x_scale, x_zero), (weights, scale, zero))
    products = editor.split(product, 2, [shape_of(weights)[1] // 3] * 3)
    q, k, v = _biased_heads(editor, node, products, bias)
    return _masked(editor, node, q, k, v, mask, None)


def multi_head(editor: Editor, node: ir.Node) -> list[ir.Value]:
    bias, mask, extra, *past = (optional(node, position) for position in range(3, 8))
    given = [value for value in node.inputs[:3] if value is not None]
    # Keys and values may come by head already, as they do in a decoder's cross-attention.
    ranks = [(3, 3, 3)] if bias or any(past) else [(3, 3, 3), (3, 4, 4)]
    if not _has_only(node, range(8), _MASKED):
        return []
    if tuple(len(shape_of(value)) for value in given) not in ranks:
        return []
    q, k, v = _biased_heads(editor, node, given, bias)
    if setting(node, "unidirectional") and shape_of(q)[2] != shape_of(k)[2]:
        return []
    k, v = (_appended(editor, old, new) for old, new in zip(past, (k, v), strict=True))
    results = _masked(editor, node, q, k, v, mask, extra)
    return [*results, k, v] if results else []


def group_query(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """The new tokens follow the real ones in the cache, which may have room to spare."""
    if not _has_only(node, range(9), _GROUPED) or not setting(node, "causal", 1):
        return []
    given = [value for value in node.inputs[:3] if value is not None]
    past, total = [optional(node, 3), optional(node, 4)], constant(node.inputs[6])
    if total is None or len(shape_of(node.inputs[5])) not in (1, 2):
        return []
    counts = [setting(node, name) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    length, width = shape_of(given[0])[1:]
    if len(given) == 1:
        given = editor.split(given[0], 2, [width // sum(counts) * count for count in counts])
    if any(shape_of(value)[1:2] != (length,) for value in given):
        return []
    q, k, v = (_heads(editor, x, count) for x, count in zip(given, counts, strict=True))
    is_prompt = total.item() == length
    last = editor.once(Editor.reshape, operand(node, 5), shape_of(q)[:1])
    positions = editor.once(_positions, None if is_prompt else last, length)
    if setting(node, "do_rotary"):
        tables, interleaved = (
            (operand(node, 7), operand(node, 8)),
            setting(node, "rotary_interleaved"),
        )
        q, k = (rotated(editor, x, positions, tables, (1, length), interleaved) for x in (q, k))
    room = max([total.item(), *shape_of(past[0])[2:3]])
    if room > length:
        pairs = zip(past, (k, v), strict=True)
        k, v = (_written(editor, old, new, positions, room) for old, new in pairs)
    window = setting(node, "local_window_size", -1)
    masks = [editor.once(_causal_mask, positions, room, window, q.dtype)]
    if is_prompt:
        masks.append(editor.once(_padding_mask, last, room, q.dtype, _HIDDEN, 1))
    return [_attended(editor, node, q, k, v, editor.once(added, *masks)), k, v]


def _has_only(node: ir.Node, inputs: Container[int], attributes: Container[str]) -> bool:
    """Whether it uses no other inputs and attributes than these, and its shapes are known."""
    given = {position: x.shape for position, x in enumerate(node.inputs) if x is not None}
    return all(
        position in inputs and shape is not None and shape.is_static()
        for position, shape in given.items()
    ) and all(name in attributes or attr.value in _OFF for name, attr in node.attributes.items())


def _heads(editor: Editor, x: ir.Value, count: int) -> ir.Value:
    """`x` with its axes as batch, head, position, channel."""
    if len(shape := shape_of(x)) == 4:
        return x
    apart = editor.reshape(x, (*shape[:2], count, shape[2] // count))
    return editor.op("Transpose", apart, perm=(0, 2, 1, 3))


def _biased_heads(
    editor: Editor, node: ir.Node, values: list[ir.Value], bias: ir.Value | None
) -> list[ir.Value]:
    if bias is not None:
        biases = editor.split(bias, 0, [shape_of(value)[2] for value in values])
        values = [added(editor, *pair) for pair in zip(values, biases, strict=True)]
    return [_heads(editor, value, setting(node, "num_heads")) for value in values]


def _masked(
    editor: Editor,
    node: ir.Node,
    q: ir.Value,
    k: ir.Value,
    v: ir.Value,
    mask: ir.Value | None,
    extra: ir.Value | None,
) -> list[ir.Value]:
    (batch, _, length, _), keys, biases = shape_of(q), shape_of(k)[2], [extra]
    if mask is not None:
        if shape_of(mask) not in ((batch,), (batch, keys), (batch, length, keys)):
            return []
        fill = max(setting(node, "mask_filter_value", _HIDDEN), _HIDDEN)
        biases.append(editor.once(_padding_mask, mask, keys, q.dtype, fill))
    if setting(node, "unidirectional") and length > 1:
        positions = editor.once(_positions, None, length, keys - length)
        biases.append(editor.once(_causal_mask, positions, keys, -1, q.dtype))
    return [_attended(editor, node, q, k, v, *biases)]


def _attended(
    editor: Editor, node: ir.Node, q: ir.Value, k: ir.Value, v: ir.Value, *biases: ir.Value | None
) -> ir.Value:
    op, (batch, heads, length, size), (_, groups, keys, width) = editor.op, shape_of(q), shape_of(v)
    # The heads that share their keys are rows of one product, so that no key is copied.
    grouped = (batch, groups, heads // groups * length)
    q = editor.reshape(op("Mul", q, setting(node, "scale") or size**-0.5), (*grouped, size))
    scores = op("MatMul", q, op("Transpose", k, perm=(0, 1, 3, 2)))
    if cap := setting(node, "softcap"):
        scores = op("Mul", op("Tanh", op("Div", scores, cap)), cap)
    scores = added(editor, editor.reshape(scores, (batch, heads, length, keys)), *biases)
    weights = editor.reshape(op("Softmax", scores, axis=-1), (*grouped, keys))
    result = editor.reshape(op("MatMul", weights, v), (batch, heads, length, width))
    return editor.reshape(
        op("Transpose", result, perm=(0, 2, 1, 3)), (batch, length, heads * width)
    )


def _appended(editor: Editor, past: ir.Value | None, new: ir.Value) -> ir.Value:
    return editor.op("Concat", past, new, axis=2) if past and shape_of(past)[2] else new


def _written(
    editor: Editor, past: ir.Value | None, new: ir.Value, positions: ir.Value, room: int
) -> ir.Value:
    """A cache of `room` rows: the past ones, the new ones at their positions, and then zeros."""
    placed = editor.op("MatMul", editor.once(_one_hot, positions, room, new.dtype), new)
    if past is None or not (held := shape_of(past)[2]):
        return placed
    past = with_zeros(editor, past, 2, 0, room - held)
    return editor.op("Where", editor.once(_is_past, positions, room), past, placed)


def _positions(editor: Editor, last: ir.Value | None, length: int, start: int = 0) -> ir.Value:
    """The new tokens' positions in each sequence: up to `last`, or else from `start`."""
    if last is None:
        return editor.constant(np.arange(start, start + length, dtype=np.int32)[None])
    return counted_from(editor, editor.op("Sub", last, np.array(length - 1, np.int32)), length)


def _one_hot(editor: Editor, positions: ir.Value, room: int, dtype: ir.DataType) -> ir.Value:
    batch, length = shape_of(positions)
    columns = editor.reshape(positions, (batch, 1, 1, length))
    rows = np.arange(room, dtype=np.int32)[:, None]
    return editor.op("Cast", editor.op("Equal", rows, columns), to=dtype)


def _is_past(editor: Editor, positions: ir.Value, room: int) -> ir.Value:
    first = editor.op("Slice", positions, [0], [1], [1])
    first = editor.reshape(first, (shape_of(positions)[0], 1, 1, 1))
    return editor.op("Less", np.arange(room, dtype=np.int32)[:, None], first)


def _causal_mask(
    editor: Editor, positions: ir.Value, keys: int, window: int, dtype: ir.DataType
) -> ir.Value:
    (batch, length), columns = shape_of(positions), np.arange(keys, dtype=np.int32)
    rows = editor.reshape(positions, (batch, 1, length, 1))
    later = _hidden(editor, rows, columns, dtype)
    if window <= 0:
        return later
    return editor.op("Add", later, _hidden(editor, columns + window - 1, rows, dtype))


def _padding_mask(
    editor: Editor, mask: ir.Value, keys: int, dtype: ir.DataType, fill: float, extra: int = 0
) -> ir.Value:
    """`mask` holds each sequence's length less `extra`, or else 0 for each hidden key."""
    batch, *rest = shape_of(mask)
    mask = editor.reshape(mask, (batch, 1, *(1, 1, *rest)[-2:]))
    needed = np.array(1, np.int32) if rest else np.arange(keys, dtype=np.int32) + 1 - extra
    return _hidden(editor, mask, needed, dtype, fill)


def _hidden(
    editor: Editor, low: Operand, high: Operand, dtype: ir.DataType, fill: float = _HIDDEN
) -> ir.Value:
    """`fill` where low < high. The compiler has no estimate for the other orderings."""
    return editor.op("Mul", editor.op("Cast", editor.op("Less", low, high), to=dtype), fill)
