"""A graph in numbers."""

from collections import Counter, defaultdict
from typing import Any

from npubench.models.graph import memory
from npubench.models.graph.files import all_nodes
from npubench.models.graph.macs import node_macs, total_macs
from npubench.models.graph.memory import known_sum
from npubench.models.graph.shapes import Tensor
from npubench.models.graph.view import TFLITE_DOMAIN, Graph, opset


def statistics(graph: Graph) -> dict[str, Any]:
    """Ready for JSON. What can't be known without running the model is None."""
    roles = memory.by_role(graph)
    totals = {role: _total(tensors) for role, tensors in roles.items()}
    macs, least = total_macs(graph), memory.least_bytes(graph)
    domains = {opset.domain for opset in graph.model.opset_import}
    by_shape: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    by_type: dict[str, list[int | None]] = defaultdict(list)
    for node in graph.operators:
        count = node_macs(graph, node)
        by_shape[node.op_type, graph.signature(node)].append(count)
        by_type[node.op_type].append(count)

    def ports(names: list[str]) -> list[dict[str, Any]]:
        tensors = {name: graph.tensor(name) for name in names}
        return [{"name": name, "type": t.dtype, "shape": t.shape} for name, t in tensors.items()]

    return {
        "opset": "TFLite" if TFLITE_DOMAIN in domains else opset(graph.model),
        "nodes": len(all_nodes(graph.model.graph)),
        "operators": len(graph.operators),
        "parameters": totals["constants"]["elements"],
        "macs": macs,
        "peak_bytes": memory.peak_bytes(graph),
        "arithmetic_intensity": 2 * macs / least if macs is not None and least else None,
        "inputs": ports(graph.inputs),
        "outputs": ports(graph.outputs),
        "tensors": totals,
        "element_types": dict(Counter(t.dtype for ts in roles.values() for t in ts).most_common()),
        "operators_by_type": _ranked([{"op_type": op, **_sum(c)} for op, c in by_type.items()]),
        "operators_by_shape": _ranked(
            [{"op_type": op, "shapes": shapes, **_sum(c)} for (op, shapes), c in by_shape.items()]
        ),
    }


def _total(tensors: list[Tensor]) -> dict[str, int | None]:
    elements, size = (t.elements for t in tensors), (t.nbytes for t in tensors)
    return {"count": len(tensors), "elements": known_sum(elements), "bytes": known_sum(size)}


def _sum(macs: list[int | None]) -> dict[str, int | None]:
    return {"count": len(macs), "macs": known_sum(macs)}


def _ranked(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: (-(row["macs"] or 0), -row["count"]))
