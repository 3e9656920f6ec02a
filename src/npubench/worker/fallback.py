"""Trace each operator that fell back to the first cause, and count the work that it takes along."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from npubench.backends.placement import Origins
from npubench.errors import CellError
from npubench.finding import Finding, Remedy
from npubench.models import formats
from npubench.models.best_effort import best_effort
from npubench.models.graph import branches, deciders, files, flow, unknown_shapes
from npubench.models.graph.macs import node_macs
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.models.runtime import Feed
from npubench.store.records import Check, Operator
from npubench.worker.work_shares import with_run_shapes

_NO_REASON = Finding("no_reason")
# A node's name, with why it is on the CPU and the operator that is to blame.
_Causes = Iterator[tuple[str, tuple[Finding, str]]]


def explained(check: Check, graph: Graph, model: Path, feed: Feed | None) -> Check:
    """With `feed`, a run on the CPU gives the shapes that the graph leaves open."""
    origins, fallen = Origins(graph), [op for op in check.operators if op.on_cpu]
    causes = dict(_in_bodies(graph, {op.name for op in fallen}))
    if control_flow := next(iter(causes.values()), None):
        # The runtime adds nodes of its own inside the bodies.
        added = (op for op in fallen if op.refusal == _NO_REASON and not origins.find(op.name))
        causes = {op.name: control_flow for op in added} | causes
    causes = dict(_after_unknown_shapes(origins, fallen)) | causes
    if feed is not None and formats.of_stored(model).editable:
        with best_effort("Finding the shapes in a run"):
            graph = with_run_shapes(graph, model, feed)

    def completed(operator: Operator) -> Operator:
        node = origins.find(operator.name)
        if operator.on_cpu and operator.name in causes:
            refusal, root = causes[operator.name]
            operator = replace(operator, refusal=refusal, root=root)
        if operator.macs is not None:
            return operator
        # By its own type, since the nodes that the runtime adds around a product are named alike.
        if not is_product(operator.op_type):
            return replace(operator, macs=0)
        return replace(operator, macs=node_macs(graph, node) if node else None)

    return replace(check, operators=tuple(map(completed, check.operators)))


@contextlib.contextmanager
def explaining_run(graph: Graph) -> Iterator[None]:
    """A compiler trusts the size that a file declares, even where the data decides it."""
    try:
        yield
    except CellError as error:
        counting = filter(unknown_shapes.counts, unknown_shapes.sized_by_data(graph))
        node = next((n for n in counting if graph.tensor(n.output[0]).shape is not None), None)
        if node is None or error.status != "failed" or error.transient:
            raise
        cause = Finding.of("data_dependent_shape", op_type=node.op_type)
        shape = str(graph.tensor(node.output[0]))
        finding = Finding.of("declared_size", cause, place=_title(node), shape=shape)
        raise CellError("unsupported", str(error), finding=finding) from error


def _title(node: onnx.NodeProto) -> str:
    return f"{node.op_type} '{node.name}'"


def _in_bodies(graph: Graph, on_cpu: set[str]) -> _Causes:
    for node in (node for node in graph.nodes if node.name in on_cpu):
        bodies = [body for top in files.subgraphs(node) for body in files.all_graphs(top)]
        refusal = branches.control_flow(graph, node)
        for name in (inner.name for body in bodies for inner in (node, *body.node)):
            yield name, (refusal, _title(node))


def _after_unknown_shapes(origins: Origins, fallen: Sequence[Operator]) -> _Causes:
    nodes = [(op, node.name) for op in fallen if (node := origins.find(op.name))]
    unshaped = {name for op, name in nodes if op.refusal == Finding("unknown_shape")}
    roots = unknown_shapes.roots(origins.graph, {name for _, name in nodes}, unshaped)

    @functools.cache
    def switches(result: str) -> tuple[str, ...]:
        return deciders.switches(origins.graph, origins.graph.producer[result])

    for operator, name in nodes:
        if name not in roots:
            continue
        root, by_data = roots[name]
        kind = "data_dependent_shape" if by_data else "uninferred_shape"
        refusal = Finding.of(kind, op_type=root.op_type)
        if by_data and (own := switches(root.output[0])):
            refusal = refusal.having(switches=own)
        if by_data and root.op_type == "NonMaxSuppression":
            before = (flow.source(origins.graph, n, flow.CONVERSIONS) for n in root.input[:2])
            refusal = refusal.having(Remedy("outputs", tuple(before)))
        yield operator.name, (refusal, _title(root))
