"""A model's mask inputs, and the positions of its outputs that they mark as padding."""

from dataclasses import dataclass

import numpy as np
import onnx

from npubench.models.graph import flow
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed

# BERT's own constant, which fp16 can hold.
_ADDED_TO_HIDE = -1e4


@dataclass(frozen=True)
class Mask:
    """The values that show a position to the model, and that hide it."""

    shown: float
    hidden: float

    def shows(self, values: Array) -> Array:
        if self.hidden < 0 or (values < 0).any():
            return np.asarray(values > -1)
        return np.asarray((values != 0) == bool(self.shown))


def of_graph(graph: Graph) -> dict[str, Mask]:
    return {name: _mask(graph, name) for name in graph.inputs if "mask" in name.lower()}


def hides_any(graph: Graph, feed: Feed) -> bool:
    return any(not mask.shows(feed[name]).all() for name, mask in of_graph(graph).items())


def _mask(graph: Graph, name: str) -> Mask:
    is_float = "float" in graph.tensor(name).dtype
    for node, position in flow.uses(graph, name):
        live = [tensor not in graph.constants for tensor in node.input]
        if is_float and all(live[:2]) and _leads_to_softmax(graph, node):
            return Mask(0, _ADDED_TO_HIDE)
        # As PyTorch's masked_fill does, it puts a constant where the mask is true.
        if node.op_type == "Where" and position == 0 and live[1:] == [False, True]:
            return Mask(0, 1)
    return Mask(0, 1) if "key_padding" in name.lower() else Mask(1, 0)


def _leads_to_softmax(graph: Graph, node: onnx.NodeProto, steps: int = 3) -> bool:
    """Whether it is an attention, or adds to what a softmax soon reads."""
    if "Attention" in node.op_type:
        return True
    if node.op_type not in ("Add", "Max", "Clip") or not steps:
        return False
    users = [user for user, _ in flow.uses(graph, node.output[0])]
    return any("Softmax" in u.op_type or _leads_to_softmax(graph, u, steps - 1) for u in users)


def real_positions(graph: Graph, feed: Feed, outputs: list[Array]) -> list[Array]:
    """For each output, an array that broadcasts to it and is false at the padded positions."""
    masks = {name: mask for name, mask in of_graph(graph).items() if _pads(graph, name)}
    # With both, the outputs have the decoder's positions.
    names = [n for n in masks if "decoder" in n] or [n for n in masks if "encoder" not in n]
    tokens = [shown for n in names if (shown := _tokens(masks[n], feed[n])) is not None]
    real = []
    for name, output in zip(graph.outputs, outputs, strict=False):
        laid_out = (_along(shown, output.shape, _ends_in_features(graph, name)) for shown in tokens)
        real.append(next((shown for shown in laid_out if shown is not None), np.array(True)))
    return real


def _pads(graph: Graph, name: str) -> bool:
    """Whether a mask hides padding. Another, as for inpainting, marks the positions that matter."""
    if any(word in name.lower() for word in ("attention", "attn", "pad")):
        return True
    reached = {name}
    for node in graph.nodes:
        if not reached.isdisjoint(node.input):
            if "softmax" in node.op_type.lower() or "Attention" in node.op_type:
                return True
            if not is_product(node.op_type):
                reached.update(node.output)
    return False


def _tokens(mask: Mask, values: Array) -> Array | None:
    """Whether each token of each sequence is real. None unless the mask pads sequences."""
    shown = np.atleast_2d(mask.shows(values))
    if shown.ndim == 3 and shown.shape[-1] == 1:
        shown = shown[..., 0]
    # An added mask may have a row for each query. Any other with rows is an image's.
    if shown.size == 0 or (mask.hidden >= 0 and max(shown.shape[1:-1], default=1) > 1):
        return None
    shown = np.asarray(shown.any(axis=tuple(range(1, shown.ndim - 1))))
    at_one_end = np.diff(shown).sum(axis=1).max() <= 1
    return shown if at_one_end and shown.any() and not shown.all() else None


def _along(tokens: Array, shape: tuple[int, ...], ends_in_features: bool) -> Array | None:
    batch, length = tokens.shape
    axes = [*range(1, len(shape) - 1), 0]
    if not ends_in_features:
        axes.append(len(shape) - 1)
    for axis in (axis for axis in axes if shape and shape[axis] == length):
        batch_axis = int(axis == 0)
        if batch == 1 or shape[batch_axis : batch_axis + 1] == (batch,):
            sizes = {batch_axis: batch, axis: length}
            ordered = tokens.T if axis == 0 else tokens
            return ordered.reshape([sizes.get(index, 1) for index in range(len(shape))])
    return None


def _ends_in_features(graph: Graph, name: str) -> bool:
    """Whether an output's last axis holds classes or features, even if as many as the tokens."""
    shape = graph.tensor(name).shape
    while node := graph.producer.get(name):
        if is_product(node.op_type) or node.op_type.startswith(("Reduce", "Gather")):
            return "Conv" not in node.op_type
        alike = (
            n for n in node.input if n not in graph.constants and graph.tensor(n).shape == shape
        )
        name = next(alike, "")
    return False
