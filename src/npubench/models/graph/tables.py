"""Embedding tables: large constants of which a run reads only a few rows."""

import onnx

from npubench.models.graph.view import Graph, attribute

# A smaller table costs too little to be worth any error.
_LEAST_TABLE_VALUES = 1 << 19


def is_table(graph: Graph, node: onnx.NodeProto) -> bool:
    """Whether it looks up rows of a large embedding table."""
    if node.op_type != "Gather" or node.input[0] not in graph.stored or attribute(node, "axis"):
        return False
    table = graph.tensor(node.input[0])
    is_matrix = table.dtype == "float32" and len(table.shape or ()) == 2
    return is_matrix and (table.elements or 0) >= _LEAST_TABLE_VALUES
