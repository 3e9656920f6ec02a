"""Mend what transformers' attention code leaves in an export. Each change keeps the answer."""

from pathlib import Path

import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.rewrites.operators import replace_refused
from npubench.specs import Rules


def mend(source: Path, target: Path) -> None:
    # The padding mask is spelled as a gather from booleans, which NPUs refuse.
    editor = Editor(source, lambda: iter(()), Rules(refused=("GatherND",)))
    replace_refused(editor)
    for node in editor.nodes("Add"):
        # The mask of a model that has no padding.
        values, added = node.inputs[0], _constant(node.inputs[1])
        if values and added and not added.numpy().any() and values.shape == node.outputs[0].shape:
            editor.replace(node.outputs[0], values)
    for node in editor.nodes("Mul", "Div"):
        _scale_first(editor, node)
    editor.save(target)


def _scale_first(editor: Editor, node: ir.Node) -> None:
    """Scale the queries, and not the scores, which may overflow fp16 before they are scaled."""
    scores, scale = node.inputs[0], _constant(node.inputs[1])
    product = scores.producer() if scores and len(scores.uses()) == 1 else None
    if product and product.op_type == "MatMul" and scale and scale.shape.rank() == 0:
        queries, keys = product.inputs
        if not (_constant(queries) or _constant(keys)):
            scaled = editor.again(node, [queries, node.inputs[1]])
            editor.replace(node.outputs[0], editor.again(product, [scaled, keys]))


def _constant(value: ir.Value | None) -> ir.TensorProtocol | None:
    return ir.convenience.get_const_tensor(value) if value else None
