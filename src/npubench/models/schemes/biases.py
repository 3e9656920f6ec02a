"""Bias correction: take the mean error of a layer's rounded weights off its bias.

Inputs are seldom centred on zero, so that error shifts each output channel (Nagel et al., 2019).
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime.quantization.quant_utils import get_qmin_qmax_for_qType

from npubench.models.graph import files
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array, Feed
from npubench.models.schemes import channels
from npubench.models.schemes.types import Overrides

# After its layer's name, the name of a bias that was corrected.
CORRECTED = "/corrected_bias"


def input_means(path: Path, feeds: Iterator[Feed]) -> dict[str, Array]:
    """For each layer by name, the mean of each channel that it reads."""
    graph = Graph(files.read_model(path))
    layers = {node.name: node for node in graph.operators if _bias_of(graph, node)}
    axes = {node.input[0]: _input_axis(graph, node) for node in layers.values()}
    seen = channels.observe(path, axes, feeds)
    return {
        name: seen[node.input[0]].mean
        for name, node in layers.items()
        if axes[node.input[0]] == _input_axis(graph, node)
    }


def correct(graph: Graph, path: Path, means: Mapping[str, Array], overrides: Overrides) -> None:
    """Edit the graph's model, which was read from `path`. `overrides` has its weights' types."""
    folder = str(path.parent)
    for node in (node for node in graph.operators if node.name in means):
        if not (place := _bias_of(graph, node)) or not np.isfinite(means[node.name]).all():
            continue
        weights, (setting,) = graph.value(node.input[1], folder), overrides[node.input[1]]
        error = weights - _rounded(weights, setting)
        if node.op_type == "Conv":
            groups = attribute(node, "group", 1)
            by_group = error.reshape(groups, len(error) // groups, error.shape[1], -1).sum(axis=3)
            shift = (by_group @ means[node.name].reshape(groups, -1, 1)).ravel()
        else:
            shift = means[node.name] @ (error.T if attribute(node, "transB") else error)
        adder, position = place
        bias = graph.value(adder.input[position], folder) + shift.astype(np.float32)
        adder.input[position] = name = f"{node.name}{CORRECTED}"
        graph.model.graph.initializer.append(onnx.numpy_helper.from_array(bias, name))


def _input_axis(graph: Graph, layer: onnx.NodeProto) -> int:
    return 1 if layer.op_type == "Conv" else len(graph.tensor(layer.input[0]).shape or ()) - 1


def _bias_of(graph: Graph, node: onnx.NodeProto) -> tuple[onnx.NodeProto, int] | None:
    """The node that adds the bias of a layer with constant weights, and which input that is."""
    if node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[1] not in graph.stored:
        return None
    x, weights = (graph.tensor(name) for name in node.input[:2])
    scaled = any(attribute(node, factor, 1) != 1 for factor in ("alpha", "beta"))
    if x.dtype != "float32" or len(x.shape or ()) < 2 or scaled or attribute(node, "transA"):
        return None
    if node.op_type != "MatMul":
        return (node, 2) if node.input[2:] and node.input[2] in graph.stored else None
    adder, *others = graph.consumers[node.output[0]] or [onnx.NodeProto()]
    if others or adder.op_type != "Add" or node.output[0] in graph.outputs:
        return None
    stored = [position for position, name in enumerate(adder.input) if name in graph.stored]
    return (adder, stored[0]) if stored and len(weights.shape or ()) == 2 else None


def _rounded(weights: Array, setting: Mapping[str, Any]) -> Array:
    """As the quantizer will round them."""
    symmetric, reduced = setting["symmetric"], setting.get("reduce_range", False)
    ends = get_qmin_qmax_for_qType(setting["quant_type"].tensor_type, reduced, symmetric)
    least, most = map(int, ends)
    others = tuple(axis for axis in range(weights.ndim) if axis != setting.get("axis"))
    low = weights.min(others, keepdims=True, initial=0)
    high = weights.max(others, keepdims=True, initial=0)
    if symmetric:
        low, high = -np.maximum(-low, high), np.maximum(-low, high)
    step = np.where(high > low, (high - low) / (most - least), 1).astype(np.float32)
    zero = round((least + most) / 2) if symmetric else np.round(least - low / step)
    return np.asarray((np.clip(np.round(weights / step) + zero, least, most) - zero) * step)
