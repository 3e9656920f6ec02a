"""Operators that a device refuses, replaced by equivalents that it takes."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import operand, shape_of
from npubench.models.rewrites.operators import attention, fused, rotary, standard

# Each gives the node's results in order. None, or a shorter list, for those that it can't give.
_Equivalent = Callable[[Editor, ir.Node], Sequence[ir.Value | None]]
_EQUIVALENTS: dict[str, dict[str, _Equivalent]] = {
    "": {
        "Acos": standard.acos,
        "Asin": standard.asin,
        "Atanh": standard.atanh,
        "Celu": standard.celu,
        "Conv": standard.depthwise_conv,
        "ConvTranspose": standard.undilated,
        "Cosh": standard.sinh_or_cosh,
        "Erf": standard.erf,
        "GlobalLpPool": standard.global_lp_pool,
        "MeanVarianceNormalization": standard.mean_variance_norm,
        "ReduceL1": standard.reduce_l1,
        "ReduceLogSum": standard.reduce_log_sum,
        "ReduceSumSquare": standard.reduce_sum_square,
        "Shrink": standard.shrink,
        "Sinh": standard.sinh_or_cosh,
        "Softsign": standard.softsign,
        "Trilu": standard.trilu,
    },
    "com.microsoft": {
        "Attention": attention.self_attention,
        "BiasGelu": fused.gelu,
        "EmbedLayerNormalization": fused.embed_layer_norm,
        "FastGelu": fused.gelu,
        "GroupQueryAttention": attention.group_query,
        "MultiHeadAttention": attention.multi_head,
        "RotaryEmbedding": rotary.rotary_embedding,
        "SkipLayerNormalization": fused.skip_layer_norm,
        "SkipSimplifiedLayerNormalization": fused.skip_layer_norm,
    },
}
# Split and others took their settings as attributes before it.
_LEAST_OPSET = 13


def replace_refused(editor: Editor) -> None:
    """A node is replaced only if there is an equivalent for every result of it that is used."""
    if editor.opset < _LEAST_OPSET or editor.rules.refused == ():
        return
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
