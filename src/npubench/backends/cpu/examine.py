"""What the CPU provider really runs: the kernels of its optimised graph, and their times."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnxruntime as ort

from npubench.backends import precision
from npubench.backends.cpu.session import open_session
from npubench.backends.sessions import enable_trace
from npubench.importers import ort_trace
from npubench.importers.kinds import work_kind
from npubench.importers.text import open_text
from npubench.models import runtime
from npubench.models.graph.files import all_graphs, read_model
from npubench.models.graph.products import is_product
from npubench.models.graph.shapes import listed
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.specs import Target
from npubench.store.records import Check, Operator, Profile

_MOST_PROFILED_RUNS, _PROFILE_SECONDS = 10, 0.2
_PRECISE = "session.x64quantprecision"
_NOT_PRECISE = (
    f"{_PRECISE} was not used, since it fails on a signed weight that two operators share."
)


class CpuExamination:
    def __init__(self, target: Target, model: Path, graph: Graph, scratch: Path) -> None:
        def diagnose(options: ort.SessionOptions) -> None:
            enable_trace(options, scratch)
            runtime.save_optimized(options, scratch / "optimized.onnx")

        self._dropped: dict[str, str] = {}
        with runtime.failing_as("unsupported", "The CPU provider can't load the model: {cause}."):
            try:
                self._session = open_session(target, "all", model, diagnose)
            except Exception as error:
                if "replace the existing tensor" not in str(error):
                    raise
                # The accuracy check shows whether the products saturate without it.
                self._dropped = {_PRECISE: _NOT_PRECISE}
                self._session = open_session(target.without(self._dropped), "all", model, diagnose)
        # Only this graph proves an integer kernel: the provider's own list predates fusion.
        self._graph = Graph(read_model(scratch / "optimized.onnx"))
        self._rerun: Callable[[], object] | None = None

    def run(self, feed: Feed) -> list[Array]:
        self._rerun = lambda: runtime.run_once(self._session, feed)
        return runtime.run_once(self._session, feed)

    def findings(self) -> Check:
        profile = self._profile(self._rerun) if self._rerun else None
        shapes = {cost.name: cost.shapes for cost in profile.operators} if profile else {}
        nodes = self._graph.operators
        return Check(
            evidence="measured" if profile else "compiled",
            operators=tuple(
                Operator(name=n.name, op_type=n.op_type, on_cpu=True, shapes=shapes.get(n.name, ""))
                for n in nodes
            ),
            precision=self._precision(),
            profile=profile,
            dropped_options=self._dropped,
        )

    def _profile(self, run: Callable[[], object]) -> Profile:
        deadline = time.perf_counter() + _PROFILE_SECONDS
        for count in range(1, _MOST_PROFILED_RUNS + 1):
            run()
            if count >= 3 and time.perf_counter() > deadline:
                break
        with open_text(Path(self._session.end_profiling())) as trace:
            traced = ort_trace.read(trace).operators
        # The trace leaves out the weights that a kernel has packed; the graph knows them.
        graph = self._graph
        known = {
            node.name: graph.signature(node)
            for node in graph.nodes
            if all(graph.tensor(n).shape is not None for n in (*node.input, *node.output) if n)
        }
        costs = tuple(replace(cost, shapes=known.get(cost.name, cost.shapes)) for cost in traced)
        return Profile(evidence="measured", unit="us", operators=costs)

    def _precision(self) -> str | None:
        """Of the bodies of loops and branches too."""
        _, *bodies = all_graphs(self._graph.model.graph)
        inner = {name: tensor for body in bodies for name, tensor in listed(body).items()}
        nodes = (*self._graph.operators, *(node for body in bodies for node in body.node))
        computing = [node for node in nodes if work_kind(node.op_type) == "compute"]
        kernels = []
        for node in [node for node in computing if is_product(node.op_type)] or computing:
            # The graph has no types for the runtime's own layouts, but it has for their weights.
            tensors = (inner.get(n) or self._graph.tensor(n) for n in (*node.input, *node.output))
            activations = next((tensor.dtype for tensor in tensors if tensor.dtype != "?"), "?")
            kernels.append(precision.of_kernel(node.op_type, activations, node))
        return precision.of_graph(kernels)
