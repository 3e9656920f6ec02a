"""What a prediction needs beside a compiler's estimate. It is the same for every vendor."""

from dataclasses import replace
from pathlib import Path

from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import architecture, files, memory
from npubench.models.graph.macs import total_macs
from npubench.models.graph.view import Graph
from npubench.store.records import PredictorInputs


def with_sizes(inputs: PredictorInputs, model: Path, graph: Graph, folder: Path) -> PredictorInputs:
    if total_macs(graph) is None or _io_bytes(graph) is None:
        # An NPU takes only fixed shapes, so what hides them is arithmetic on constants.
        with best_effort("Folding the constants"):
            folder.mkdir(exist_ok=True)
            runtime.fold_constants(model, folder / "folded.onnx")
            graph = Graph(files.read_model(folder / "folded.onnx"))
    return replace(
        inputs,
        macs=total_macs(graph),
        io_bytes=_io_bytes(graph),
        depth=architecture.depth(graph),
        batch=architecture.batch_size(graph),
        attention=architecture.has_attention(graph),
    )


def _io_bytes(graph: Graph) -> int | None:
    return memory.known_sum(graph.tensor(name).nbytes for name in (*graph.inputs, *graph.outputs))
