"""What a TFLite file computes in."""

from npubench.backends import precision
from npubench.models.graph.view import Graph
from npubench.models.tflite.outline import PRODUCTS


def precision_of(outline: Graph) -> str | None:
    """That of its products, or where it has none, of its other operators."""
    products = [
        [node.input[position] for position in PRODUCTS[node.op_type]]
        for node in outline.operators
        if node.op_type in PRODUCTS
    ]
    others = [n.output[:1] for n in outline.operators if not n.op_type.endswith("QUANTIZE")]
    return precision.of_graph(
        precision.of_operands(*(outline.tensor(name).dtype for name in names))
        for names in products or others
    )
