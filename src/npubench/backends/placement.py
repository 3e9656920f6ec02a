"""From a provider's list of nodes to the operators that a user would count."""

import re
from collections.abc import Collection, Mapping

import onnx

from npubench.finding import Finding, Remedy
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.store.records import Operator

# What ONNX Runtime appends to a node's name when it rewrites, fuses or copies the node.
_REWRITE = re.compile(r"(_token_\d+|_\d+|/\w+Fusion/?|/duplicated)$")

Node = tuple[str, str]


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


def quoted(kind: str, said: str) -> Finding:
    """A refusal in a runtime's or a compiler's own words, with any remedy that they point to."""
    remedies = [Remedy("rewrites", "lower_rank")] if "rank" in said.lower() else []
    return Finding.of(kind, *remedies, said=said)


def too_large(
    graph: Graph, node: onnx.NodeProto | None, needed_bytes: int, capacity_bytes: int | None
) -> Finding:
    """The refusal of an operator that the compiler can't cut to fit on-chip memory."""
    capacity_mb = capacity_bytes and capacity_bytes / 1e6
    refusal = Finding.of("too_large", needed_mb=needed_bytes / 1e6, capacity_mb=capacity_mb)
    if node is None:
        return refusal
    sizes = (graph.tensor(node.output[0]).shape or ())[2:]
    return refusal.having(
        shapes=graph.signature(node),
        convolution=node.op_type in ("Conv", "ConvTranspose"),
        sequence=node.op_type == "Conv" and sum(size > 1 for size in sizes) == 1,
    )


def count_operators(
    origins: Origins,
    on_device: list[Node],
    on_cpu: list[Node],
    reasons: Mapping[str, Finding],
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

    def refusal(name: str, op_type: str) -> Finding:
        node = origins.find(name)
        if why := reasons.get(name) or (node and by_origin.get(node.name)):
            return why
        return Finding("converts_for_cpu" if op_type in (QUANTIZE, DEQUANTIZE) else "no_reason")

    def matrix_sizes(name: str, op_type: str) -> tuple[int, ...]:
        node = origins.find(name) if op_type in ("MatMul", "Gemm") else None
        shapes = [graph.tensor(n).shape or () for n in (*node.input, *node.output)] if node else []
        return tuple(size for shape in shapes if len(shape) > 1 for size in shape[-2:])

    # A Q or DQ that is alone on the CPU has nothing to fold into, so there it is real work.
    sides = ((counted(on_device), False), (counted(on_cpu) or on_cpu, True))
    operators = [
        Operator(
            name=name,
            op_type=op_type,
            on_cpu=cpu,
            shapes=origins.shapes(name),
            matrix_sizes=matrix_sizes(name, op_type),
            refusal=refusal(name, op_type) if cpu else None,
        )
        for nodes, cpu in sides
        for name, op_type in nodes
    ]
    # The runtime's own additions, such as layout Transposes, come last.
    return tuple(
        sorted(operators, key=lambda o: i if (i := order(o.name)) is not None else len(position))
    )
