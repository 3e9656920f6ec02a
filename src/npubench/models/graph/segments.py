"""Cut a graph into runs of consecutive operators, each of which is a model of its own."""

import copy

import numpy as np
import onnx

from npubench.models.graph import tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.products import is_product
from npubench.models.graph.view import MEASURES, Graph, attribute, reads
from npubench.models.runtime import Array


class Segments:
    """A segment is a range of positions in `graph.operators`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        position = {id(node): index for index, node in enumerate(graph.operators)}
        # A folded Q or DQ goes with the operator before it, so that cuts pass through integers.
        self._written: dict[str, int] = {}
        for node in graph.nodes:
            before = self._written.get(node.input[0]) if node.input else None
            index = position.get(id(node), before)
            if index is not None and graph.constants.isdisjoint(node.output):
                self._written |= dict.fromkeys(node.output, index)
        self._read: dict[str, list[int]] = {}
        for index, node in enumerate(graph.operators):
            for name in map(graph.source, reads(node)):
                if name in self._written:
                    self._read.setdefault(name, []).append(index)

    def cuts(self, segment: range) -> list[int]:
        """Where it can be cut near its middle. The cuts that the fewest bytes cross come first.

        Each half keeps a product. Lighter operators alone would mostly pay for their own inputs.
        """
        products = [i for i in segment if is_product(self.graph.operators[i].op_type)]
        inside = [name for name in self._read if self._written[name] in segment]
        allowed = range(products[0] + 1, products[-1] + 1) if products else range(0)
        ranked = []
        for cut in allowed[len(allowed) // 4 : len(allowed) - len(allowed) // 4]:
            sizes = [
                self.graph.tensor(name).nbytes
                for name in inside
                if self._written[name] < cut <= self._read[name][-1]
            ]
            if None not in sizes:
                # A cut before a product leaves each activation with the product that it fuses into.
                fuses = cut not in products
                off_centre = abs(2 * cut - segment.start - segment.stop)
                ranked.append((sum(filter(None, sizes)), fuses, off_centre, cut))
        return [cut for *_, cut in sorted(ranked)]

    def model(self, segment: range) -> onnx.ModelProto:
        """Its weights stay in the files of the whole model."""
        graph = self.graph
        given = [
            name
            for name, readers in self._read.items()
            if self._written[name] < segment.start and any(index in segment for index in readers)
        ]
        needed = [name for name, readers in self._read.items() if readers[-1] >= segment.stop]
        made = [n for n in dict.fromkeys(graph.outputs + needed) if self._written.get(n) in segment]
        model = copy.deepcopy(graph.model)
        body = model.graph
        # A known shape must not pull in the operators that made the tensor which it measures.
        sizes = {
            node.output[0]: _measured(graph, node)
            for node in graph.nodes
            if node.op_type in MEASURES and node.output[0] in graph.constants
        }
        replaced = {*given, *sizes}
        tidy.keep(body.node, lambda node: replaced.isdisjoint(node.output))
        del body.output[:]
        tidy.forget_shapes(body, {*given, *made})
        builder = Builder(body)
        for name, size in sizes.items():
            builder.constant(name, size)
        for add, names in ((builder.input, given), (builder.output, made)):
            for name in names:
                add(name, graph.tensor(name).shape, graph.tensor(name).dtype)
        tidy.drop_unused(model)
        return model


def _measured(graph: Graph, node: onnx.NodeProto) -> Array:
    shape = np.array(graph.tensor(node.input[0]).shape, np.int64)
    if node.op_type == "Size":
        return np.array(shape.prod())
    return shape[attribute(node, "start") : attribute(node, "end")]
