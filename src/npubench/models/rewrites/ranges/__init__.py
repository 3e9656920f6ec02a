"""Values kept within fp16's range: carried at another scale, which is undone where they fit again.

Raw audio spans more than fp16 holds once it is squared, so no scale can save its power. A square is
therefore carried as its root, which needs half of the exponent. All of it is exact algebra: the
samples only choose the places and the scales, and can't change what the model computes.
"""

from npubench.models.graph import qdq
from npubench.models.graph.editor import Editor
from npubench.models.rewrites.ranges import steps, survey
from npubench.models.rewrites.ranges.scaled import Scaled, Scaler


def rescale_values(editor: Editor) -> None:
    if editor.opset < 13 or qdq.is_quantized(editor.view):
        return
    scaler = Scaler(editor, survey.of(editor, steps.STEPS))
    for node in editor.nodes(*steps.STEPS):
        if not scaler.concerns(node):
            continue
        results = steps.STEPS[node.op_type](scaler, node)
        for old, new in zip(node.outputs, results, strict=False):
            twin = new.value.producer()
            if new == Scaled(new.value) and twin and twin.inputs == node.inputs:
                continue
            # Each reader gets the true values. Those that take the scaled ones leave these unused.
            scaler.hold(old, new)
            editor.replace(old, scaler.convert(new, 1.0))
