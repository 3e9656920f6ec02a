"""How much of a model's arithmetic lies where, even if the data decides its sizes."""

from collections.abc import Callable, Set
from dataclasses import replace
from pathlib import Path

from npubench.models.graph.macs import node_macs
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph
from npubench.models.runtime import Feed
from npubench.worker.accuracy.inner_values import Probed

# From some tensors to the share of the work that computes them, from 0 to 1.
Share = Callable[[Set[str]], float]


def of_run(graph: Graph, model: Path, feed: Feed) -> Share:
    """By MACs, or by operators where there are none."""
    shaped = with_run_shapes(graph, model, feed)
    macs = [node_macs(shaped, node) or 0 for node in graph.operators]
    work = list(zip(graph.operators, macs if any(macs) else [1] * len(macs), strict=True))
    total = sum(amount for _, amount in work)
    return lambda names: sum(n for node, n in work if not names.isdisjoint(node.output)) / total


def with_run_shapes(graph: Graph, model: Path, feed: Feed) -> Graph:
    """A view that knows the shapes around each product, from a run on the CPU if need be."""
    products = (node for node in graph.operators if is_product(node.op_type))
    names = list({name: None for node in products for name in (*node.input, *node.output) if name})
    tensors = {name: graph.tensor(name) for name in names}
    if unknown := [name for name in names if tensors[name].shape is None]:
        copy = Probed(model)
        for name in unknown:
            copy.shape(name)
        for name, shape in zip(unknown, next(copy.on_cpu([feed])), strict=True):
            tensors[name] = replace(tensors[name], shape=tuple(shape.tolist()))
        return Graph(graph.model, tensors)
    return graph
