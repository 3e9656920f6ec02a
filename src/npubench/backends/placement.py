"""From a provider's list of nodes to the operators that a user would count."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import onnx

from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.store.records import Operator

# What ONNX Runtime appends to a node's name when it rewrites, fuses or copies the node.
_REWRITE = re.compile(r"(_token_\d+|_\d+|/\w+Fusion/?|/duplicated)$")

Node = tuple[str, str]
NO_REASON = "The provider gave no reason"
UNKNOWN_SHAPE = "The runtime can't tell its shapes before a run"


class Refusal(NamedTuple):
    """Why a device doesn't take an operator, and what to do about that if we know."""

    reason: str
    cure: str = ""


class Origins:
    """Finds the model's node behind a name that the runtime reports."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._nodes = {node.name: node for node in graph.nodes}

    def find(self, name: str) -> onnx.NodeProto | None:
        while name not in self._nodes:
            name, changes = _REWRITE.subn("", name)
            if not changes:
                return None
        return self._nodes[name]

    def shapes(self, name: str) -> str:
        node = self.find(name)
        return "" if node is None else self.graph.signature(node)


def count_operators(
    origins: Origins,
    on_device: list[Node],
    on_cpu: list[Node],
    reasons: Mapping[str, Refusal],
    unfolded: Collection[str] = (),
) -> tuple[Operator, ...]:
    """`unfolded` names the Q and DQ nodes that are real work, though the graph lets them fold."""
    graph = origins.graph
    position = {node.name: index for index, node in enumerate(graph.operators)}

    def order(name: str) -> int | None:
        node = origins.find(name)
        return None if node is None else position.get(node.name)

    def counted(nodes: list[Node]) -> list[Node]:
        return [
            (name, op_type)
            for name, op_type in nodes
            if op_type not in (QUANTIZE, DEQUANTIZE) or order(name) is not None or name in unfolded
        ]

    by_origin = {node.name: why for name, why in reasons.items() if (node := origins.find(name))}

    def reason(name: str, op_type: str) -> Refusal:
        node = origins.find(name)
        if why := reasons.get(name) or (node and by_origin.get(node.name)):
            return why
        if op_type in (QUANTIZE, DEQUANTIZE):
            return Refusal("It converts for an operator on the CPU")
        return Refusal(NO_REASON)

    # A Q or DQ that is alone on the CPU has nothing to fold into, so there it is real work.
    sides = ((counted(on_device), False), (counted(on_cpu) or on_cpu, True))
    operators = [
        Operator(
            name=name,
            op_type=op_type,
            on_cpu=cpu,
            shapes=origins.shapes(name),
            reason=refusal.reason,
            cure=refusal.cure,
        )
        for nodes, cpu in sides
        for name, op_type in nodes
        for refusal in [reason(name, op_type) if cpu else Refusal("")]
    ]
    # The runtime's own additions, such as layout Transposes, come last.
    return tuple(
        sorted(operators, key=lambda o: i if (i := order(o.name)) is not None else len(position))
    )
