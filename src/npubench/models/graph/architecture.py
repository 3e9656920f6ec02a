"""What kind of network a graph is."""

from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph, reads

# The name of the graphs that models/decoder/ writes.
DECODER = "npubench decoder"


def is_decoder(graph: Graph) -> bool:
    return bool(graph.model.graph.name == DECODER)


def depth(graph: Graph) -> int:
    """The most convolutions and matrix products on any path from an input to an output."""
    depths: dict[str, int] = {}
    for node in graph.nodes:
        before = max((depths.get(name, 0) for name in reads(node)), default=0)
        counts = is_product(node.op_type) and graph.constants.isdisjoint(node.output)
        depths |= dict.fromkeys(node.output, before + counts)
    return max(depths.get(name, 0) for name in graph.outputs)


def has_attention(graph: Graph) -> bool:
    """Whether any product multiplies two tensors that both depend on the inputs."""
    products = (node for node in graph.operators if is_product(node.op_type))
    return any(graph.constants.isdisjoint(node.input[:2]) for node in products)


def batch_size(graph: Graph) -> int:
    """The least first dimension of the inputs. That of a cache may be its number of heads."""
    shapes = (graph.tensor(name).shape or () for name in graph.inputs)
    return min((shape[0] for shape in shapes if len(shape) > 1), default=1)
