"""Operators that a device refuses, replaced by equivalents that it takes.

Not replaced: arithmetic on int8; IsInf, since an emulated NPU can't tell infinity from NaN; a
scatter with a maximum, minimum or mean; RoiAlign with a maximum; and what ONNX Runtime's optimizer
writes only for a GPU (GroupNorm, SkipGroupNorm, BiasAdd, BiasSplitGelu, BiasSoftmax, NhwcConv) or
for x86. In a quantized file, most equivalents compute in floats between its own Q and DQ nodes.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import onnx
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import is_fixed, is_used, shape_of
from npubench.models.rewrites import folding, packed_weights
from npubench.models.rewrites.operators import (
    attention,
    bodies,
    fused,
    indexing,
    integers,
    matrices,
    quantized,
    reductions,
    rotary,
    standard,
    windows,
    wrong,
)

# Each gives the node's results in order. None, or a shorter list, for those that it can't give.
_Equivalent = Callable[[Editor, ir.Node], Sequence[ir.Value | None]]
_EQUIVALENTS: dict[str, dict[str, _Equivalent]] = {
    "": {
        **dict.fromkeys(standard.FORMULAS, standard.by_formula),
        **dict.fromkeys(("Add", "Sub", "Mul", "Div"), integers.by_table),
        **dict.fromkeys(("BitwiseAnd", "BitwiseOr", "BitwiseXor"), integers.by_table),
        **dict.fromkeys(("Max", "Mean", "Min", "Sum", "OptionalGetElement"), indexing.unchanged),
        **dict.fromkeys(("ArgMax", "ArgMin"), indexing.last_extreme),
        **dict.fromkeys(("CumProd", "CumSum"), reductions.running),
        **dict.fromkeys(("If", "Loop", "Scan"), bodies.unrolled),
        **dict.fromkeys(("LayerNormalization", "RMSNormalization"), reductions.last_axis_norm),
        **dict.fromkeys(("Neg", "Sign"), integers.signs),
        "AveragePool": windows.average_pool,
        "BatchNormalization": reductions.batch_norm,
        "BitShift": integers.shift,
        "BitwiseNot": integers.bitwise_not,
        "Cast": integers.cast,
        "Clip": standard.clip,
        "Col2Im": windows.col2im,
        "Compress": indexing.compress,
        "Concat": indexing.concat,
        "Conv": windows.depthwise_conv,
        "ConvTranspose": windows.undilated,
        "DFT": matrices.dft,
        "DeformConv": windows.deform_conv,
        "Det": matrices.determinant,
        "Dropout": indexing.dropout,
        "Einsum": matrices.einsum,
        "GatherND": indexing.gather_nd,
        "Gemm": matrices.gemm,
        "GlobalLpPool": reductions.global_lp_pool,
        "Hardmax": indexing.hardmax,
        "LpNormalization": reductions.lp_norm,
        "LpPool": windows.lp_pool,
        "MaxPool": windows.max_pool,
        "MaxUnpool": indexing.max_unpool,
        "MeanVarianceNormalization": reductions.mean_variance_norm,
        "Mod": standard.modulo,
        "OneHot": indexing.one_hot,
        "Pad": indexing.pad,
        "Pow": standard.typed_power,
        "RNN": matrices.rnn,
        "Reciprocal": standard.inverse_root,
        "ReduceLogSumExp": reductions.log_sum_exp,
        "ReduceProd": reductions.product,
        "Resize": matrices.resize,
        "ReverseSequence": indexing.reverse_sequence,
        "ScatterElements": indexing.scatter_elements,
        "Split": indexing.split,
        "TensorScatter": indexing.tensor_scatter,
        "Trilu": indexing.trilu,
    },
    "com.microsoft": {
        "Attention": attention.self_attention,
        "BiasGelu": fused.gelu,
        "DynamicQuantizeLSTM": fused.dynamic_lstm,
        "EmbedLayerNormalization": fused.embed_layer_norm,
        "FastGelu": fused.gelu,
        "FusedConv": fused.conv,
        "FusedGemm": fused.gemm,
        "FusedMatMul": fused.matmul,
        "GroupQueryAttention": attention.group_query,
        "MultiHeadAttention": attention.multi_head,
        "QAttention": attention.quantized_attention,
        "QEmbedLayerNormalization": fused.embed_layer_norm,
        "RotaryEmbedding": rotary.rotary_embedding,
        "SkipLayerNormalization": fused.skip_layer_norm,
        "SkipSimplifiedLayerNormalization": fused.skip_layer_norm,
        "TransposeMatMul": fused.matmul,
    },
}
# Split and others took their settings as attributes before it.
_LEAST_OPSET = 13


def replace_refused(editor: Editor) -> None:
    """A node is replaced only if there is an equivalent for every result of it that is used."""
    if editor.opset < _LEAST_OPSET or editor.rules.refused == ():
        return
    quantized.to_qdq(editor)
    packed_weights.repack(editor)
    refused, done, own = editor.rules.refused, set[ir.Node](), set(editor.graph)
    # An equivalent may bring operators that are refused in their turn.
    while len(done) < len(editor.graph):
        for node in editor.nodes():
            if node not in done and (refused is None or node.op_type in refused):
                _replace(editor, node, done)
            done.add(node)
    if editor.changed:
        # What the CPU got right must not become wrong by its move to the NPU.
        editor.drop_unused()
        wrong.replace_wrong(editor, but=own)


def _replace(editor: Editor, node: ir.Node, done: set[ir.Node]) -> None:
    if not (used := list(filter(is_used, node.outputs))):
        return
    if not all(map(is_fixed, used)):
        editor.infer(node)
    for equivalent in _equivalents(editor, node):
        count = len(editor.graph)
        results = dict(zip(node.outputs, equivalent(editor, node), strict=False))
        pairs = [(old, new) for old in used if (new := results.get(old)) is not None]
        if len(pairs) == len(used):
            for old, new in pairs:
                editor.replace(old, new)
            return
        # Nothing reads what an abandoned equivalent has added, so replacing that is no change.
        done.update(itertools.islice(reversed(editor.graph), len(editor.graph) - count))


def _equivalents(editor: Editor, node: ir.Node) -> Iterator[_Equivalent]:
    """The ways to replace it, the best first."""
    yield folding.folded
    inputs = list(filter(None, node.inputs))
    needed = inputs[:1] if node.domain else inputs
    if not inputs or not all(map(is_fixed, needed)):
        return
    if 0 in shape_of(inputs[0]) and node.op_type != "Concat":
        return
    # No equivalent would bring these onto an NPU.
    if any(value.dtype in (ir.DataType.DOUBLE, ir.DataType.STRING) for value in needed):
        return
    if own := _EQUIVALENTS.get(node.domain, {}).get(node.op_type):
        yield own
    yield _without_unused_outputs
    yield integers.carried
    if editor.rules.refused or node.op_type not in editor.rules.native:
        yield bodies.expanded


def _without_unused_outputs(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """A provider refuses a node for an optional output, even if nothing reads it."""
    first, *others = node.outputs
    if node.domain or not any(value.name for value in others) or any(map(is_used, others)):
        return []
    if not is_fixed(first) or not onnx.defs.has(node.op_type, editor.opset):
        return []
    formals = onnx.defs.get_schema(node.op_type, editor.opset).outputs
    optional = [own.option == onnx.defs.OpSchema.FormalParameterOption.Optional for own in formals]
    # In training, BatchNormalization must have all of its outputs.
    if optional[:2] != [False, True] or node.op_type == "BatchNormalization":
        return []
    return [editor.again(node, node.inputs)]
