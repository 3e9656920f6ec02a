"""Embedding tables in 8 bits. Each row has a scale, so a large row costs the others nothing."""

import numpy as np

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, operand
from npubench.models.graph.tables import is_table


def scale_rows(editor: Editor) -> None:
    """Every row of a table gets the same peak, and a second lookup brings its own size back."""
    names = {node.name for node in editor.view.operators if is_table(editor.view, node)}
    for node in (node for node in editor.nodes("Gather") if node.name in names):
        table, rows = np.asarray(constant(node.inputs[0])), operand(node, 1)
        peaks = np.abs(table).max(axis=1, keepdims=True)
        # In whole steps of 8 bits, so that quantizing the scales themselves loses nothing.
        step = peaks.max() / 255 or np.float32(1)
        scales = np.ceil(peaks / step).clip(1, 255) * step
        looked_up = (editor.op("Gather", part, rows) for part in (table / scales, scales))
        editor.replace(node.outputs[0], editor.op("Mul", *looked_up))
