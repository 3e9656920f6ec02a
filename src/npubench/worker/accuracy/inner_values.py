"""Read the tensors inside a model, by running a copy of it that has more outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.builder import Builder
from npubench.models.graph.extremes import Range
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.store.records import ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy.snr import sample_positions
from npubench.worker.jobs import float_model

_VALUES_PER_TENSOR = 2048


class FloatRun(NamedTuple):
    """A float model, and one sample's inputs."""

    path: Path
    graph: Graph
    feed: Feed

    def ranges(self, names: Sequence[str]) -> dict[str, Range]:
        copy = Probed(self.path)
        for name in names:
            copy.extremes(name)
        values = list(map(float, next(copy.on_cpu([self.feed]))))
        spans = zip(names, map(Range, values[::2], values[1::2]), strict=True)
        # An empty tensor's least value is above its greatest.
        return {name: span for name, span in spans if span.low <= span.high}

    def node_of(self, step: ErrorStep | None) -> onnx.NodeProto | None:
        """The step's operator, or the last of those that a rewrite made of it."""
        if step is None:
            return None
        made = (node for node in self.graph.nodes[::-1] if node.name.startswith(f"{step.name}/"))
        return next((node for node in self.graph.nodes if node.name == step.name), next(made, None))


def float_run(workload_folder: Path, sample: int) -> FloatRun:
    graph = Graph(files.read_model(path := float_model(workload_folder)))
    inputs = tensors.load(workload_folder, "inputs", sample)
    return FloatRun(path, graph, dict(zip(graph.inputs, inputs, strict=True)))


class Probed:
    """A model in the folder of `source`. Each method adds outputs, after the model's own."""

    def __init__(self, source: Path, model: onnx.ModelProto | None = None) -> None:
        self._source, self._model = source, model or files.read_model(source)
        self._own = len(self._model.graph.output)
        self._builder = Builder(self._model.graph, "npubench/")

    def sample(self, name: str, size: int | None) -> None:
        """A few of the tensor's values, always from the same positions: its first, with no size."""
        op, output = self._builder.op, self._builder.output
        flat = op("Reshape", name, [-1])
        if size is None:
            output(self._as_float(op("Slice", flat, [0], [_VALUES_PER_TENSOR])))
        else:
            positions = sample_positions(size, _VALUES_PER_TENSOR).astype("int64")
            output(self._as_float(op("Gather", flat, positions)), [len(positions)])

    def extremes(self, name: str) -> None:
        """Two outputs: the tensor's least value, and its greatest."""
        values = self._as_float(name)
        for reduction in ("ReduceMin", "ReduceMax"):
            self._builder.output(self._builder.op(reduction, values, keepdims=0), [])

    def whole(self, name: str) -> None:
        self._builder.output(self._as_float(name))

    def shape(self, name: str) -> None:
        self._builder.output(self._builder.op("Shape", name), dtype="int64")

    def run(self, run: Callable[[Path], list[Array]]) -> list[Array]:
        """The added outputs, as `run` computes the outputs of a model file."""
        with files.written_beside(self._model, self._source) as path:
            return run(path)[self._own :]

    def on_cpu(self, feeds: Iterable[Feed]) -> Iterator[list[Array]]:
        """The added outputs for each feed, with exact float arithmetic."""
        session = files.open_edited(self._model, self._source)
        return (runtime.run_once(session, feed)[self._own :] for feed in feeds)

    def _as_float(self, name: str) -> str:
        return self._builder.op("Cast", name, to=onnx.TensorProto.FLOAT)
