"""The tensors that may hold counted things, such as indices and classes, even as floats."""

import onnx

from npubench.models.graph import flow
from npubench.models.graph.products import is_product
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph

_ROUNDING = frozenset(("Floor", "Ceil", "Round", "Sign"))
# Each value of the result is a value of these inputs.
_SELECTING = {
    **dict.fromkeys(("Concat", "Max", "Min"), slice(None)),
    **dict.fromkeys(("ScatterND", "ScatterElements"), slice(0, None, 2)),
    "Where": slice(1, None),
    **dict.fromkeys(
        (
            *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
            *("Expand", "Tile", "Slice", "Split", "Pad", "Compress", "Trilu", "Clip", "TopK"),
            *("Gather", "GatherElements", "GatherND", "ReduceMax", "ReduceMin"),
        ),
        slice(1),
    ),
}
_ARITHMETIC = frozenset(("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "ReduceSum", "CumSum"))


def selected(op_type: str) -> slice:
    """The inputs whose values an operator only moves, or chooses among."""
    return _SELECTING.get(op_type, slice(0))


def is_counted(graph: Graph, name: str) -> bool:
    """Whether its type says so. Narrow integers and a product's sums are quantized amounts."""
    node = graph.producer.get(name)
    wide = graph.tensor(name).dtype in ("bool", "int32", "int64", "uint32", "uint64")
    return wide and not (node and is_product(node.op_type))


def always_whole(graph: Graph, name: str) -> list[bool]:
    """For each tensor that a last Concat joined, or for the one tensor: whether it always is."""
    moves = flow.MOVES - {QUANTIZE, DEQUANTIZE}
    node = graph.producer.get(flow.source(graph, name, moves))
    joined = node.input if node and node.op_type == "Concat" else [name]
    sources = [flow.source(graph, tensor, moves) for tensor in joined]
    rounded = {node.output[0] for node in graph.nodes if node.op_type in _ROUNDING}
    return [source in rounded or is_counted(graph, source) for source in sources]


def carriers(graph: Graph) -> set[str]:
    """Only their values can show which of them are whole: a constant may be any number."""
    carrying = {name for name in graph.inputs if is_counted(graph, name)}

    def passes_on(node: onnx.NodeProto) -> bool:
        if node.op_type in _ARITHMETIC:
            return all(name in carrying or name in graph.constants for name in node.input if name)
        operands = set(node.input[selected(node.op_type)])
        # As a table of class numbers does.
        looks_up = bool(operands) and operands <= graph.constants
        return node.op_type in _ROUNDING or looks_up or bool(operands & carrying)

    for node in (node for node in graph.nodes if graph.constants.isdisjoint(node.output)):
        passes = passes_on(node)
        carrying.update(name for name in node.output if passes or is_counted(graph, name))
    return carrying
