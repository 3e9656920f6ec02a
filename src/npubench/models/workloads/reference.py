"""The right answer for a graph, from code that shares no fused kernel with any device."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph.files import all_graphs
from npubench.models.runtime import Array, Feed

Answer = Callable[[Feed], list[Array]]

# On x86 without VNNI the runtime's kernels for these saturate, even in an unoptimised graph.
_SATURATING = frozenset(
    (
        *("MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv", "QGemm"),
        *("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QAttention"),
    )
)


def answerer(model: onnx.ModelProto, path: Path) -> tuple[Answer, str]:
    """A function from inputs to right outputs, and its method in words."""
    try:
        session = runtime.open_literal(path)
    except Exception as error:
        message = f"ONNX Runtime can't load the model: {runtime.plain_message(error)}."
        raise CellError("unsupported", message) from error
    nodes = [node for graph in all_graphs(model.graph) for node in graph.node]
    if _SATURATING.isdisjoint(node.op_type for node in nodes):
        return lambda feed: runtime.run_once(session, feed), "ONNX Runtime, graph unoptimised"
    try:
        evaluator = ReferenceEvaluator(onnx.load(path))
    except (NotImplementedError, RuntimeError):
        # Microsoft's own operators have no reference implementation. This setting moves signed
        # weights to kernels that don't saturate, but only in an optimised graph.
        options = runtime.session_options({"session.x64quantprecision": "1"})
        safe = runtime.open_session(path, options, providers=[runtime.CPU_PROVIDER])
        return lambda feed: runtime.run_once(safe, feed), "ONNX Runtime's CPU, so not independent"
    return (
        lambda feed: [np.asarray(output) for output in evaluator.run(None, dict(feed))],
        "onnx's reference evaluator",
    )
