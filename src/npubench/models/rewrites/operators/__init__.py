"""Operators that a device refuses, replaced by equivalents that it takes."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import operand, shape_of
from npubench.models.rewrites import packed_weights
from npubench.models.rewrites.operators import attention, fused, quantized, rotary, standard

# Each gives the node's results in order. None, or a shorter list, for those that it can't give.
_Equivalent = Callable[[Editor, ir.Node], Sequence[ir.Value | None]]
_EQUIVALENTS: dict[str, dict[str, _Equivalent]] = {
    "": {
        **dict.fromkeys(standard.FORMULAS, standard.by_formula),
        **dict.fromkeys(("ReduceL1", "ReduceLogSum", "ReduceSumSquare"), standard.as_sum),
        "Celu": standard.celu,
        "Conv": standard.depthwise_conv,
        "ConvTranspose": standard.undilated,
        "GlobalLpPool": standard.global_lp_pool,
        "MeanVarianceNormalization": standard.mean_variance_norm,
        "Shrink": standard.shrink,
        "Trilu": standard.trilu,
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
    for node in editor.nodes(*editor.rules.refused or ()):
        equivalent = _EQUIVALENTS.get(node.domain, {}).get(node.op_type)
        if equivalent is None or not shape_of(operand(node)):
            continue
        results = dict(zip(node.outputs, equivalent(editor, node), strict=False))
        used = [value for value in node.outputs if value.uses() or value.is_graph_output()]
        pairs = [(old, new) for old in used if (new := results.get(old)) is not None]
        if len(pairs) == len(used):
            for old, new in pairs:
                editor.replace(old, new)
