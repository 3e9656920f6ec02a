"""The tensors of a graph by role, and the memory that a run needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from npubench.models.graph import shapes
from npubench.models.graph.files import all_graphs
from npubench.models.graph.shapes import Tensor
from npubench.models.graph.view import Graph, reads


@dataclass(frozen=True)
class Total:
    count: int
    # None if the size of any of the tensors is unknown.
    elements: int | None
    bytes: int | None


def by_role(graph: Graph) -> dict[str, list[Tensor]]:
    edge = set(graph.outputs)
    return {
        "constants": _constants(graph),
        "inputs": [graph.tensor(name) for name in graph.inputs],
        "outputs": [graph.tensor(name) for name in graph.outputs],
        "temporaries": [
            graph.tensor(name)
            for _, written in _steps(graph)
            for name in written
            if name not in edge
        ],
    }


def total(tensors: list[Tensor]) -> Total:
    return Total(
        len(tensors), known_sum(t.elements for t in tensors), known_sum(t.nbytes for t in tensors)
    )


def least_bytes(graph: Graph) -> int | None:
    """What a run must move through main memory even with a boundless cache."""
    roles = by_role(graph)
    return total([*roles["constants"], *roles["inputs"], *roles["outputs"]]).bytes


def peak_bytes(graph: Graph) -> int | None:
    """Constants, inputs and outputs, plus the most that is alive at once in the graph's order."""
    fixed = least_bytes(graph)
    steps = _steps(graph)
    last_use = {name: index for index, (read, _) in enumerate(steps) for name in read}
    edge = set(graph.outputs)
    change = [0] * (len(steps) + 1)
    for index, (_, written) in enumerate(steps):
        for name in (name for name in written if name not in edge):
            if (size := graph.tensor(name).nbytes) is None:
                return None
            change[index] += size
            change[last_use.get(name, index) + 1] -= size
    alive = peak = 0
    for step in change:
        alive += step
        peak = max(peak, alive)
    return None if fixed is None else fixed + peak


def _steps(graph: Graph) -> list[tuple[list[str], list[str]]]:
    """What each operator reads and writes, with Q/DQ pairs folded away."""
    return [
        (
            [graph.source(name) for name in reads(node)],
            [graph.result(name) for name in node.output if name],
        )
        for node in graph.operators
    ]


def _constants(graph: Graph) -> list[Tensor]:
    found = []
    for body in all_graphs(graph.model.graph):
        found += [shapes.stored(tensor) for tensor in body.initializer]
        for node in (node for node in body.node if node.op_type == "Constant"):
            value = node.attribute[0]
            found.append(
                shapes.stored(value.t) if value.HasField("t") else graph.tensor(node.output[0])
            )
    return found


def known_sum(values: Iterable[int | None]) -> int | None:
    known = list(values)
    return None if None in known else sum(filter(None, known))
