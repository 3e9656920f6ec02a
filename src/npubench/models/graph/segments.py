"""Cut a graph into runs of consecutive operators, each of which is a model of its own."""

import copy
import itertools
from collections import Counter

import onnx

from npubench.models.graph import tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.products import is_product
from npubench.models.graph.view import MEASURES, Graph, reads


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
        allowed = range(products[0] + 1, products[-1] + 1) if products else range(0)
        # How the bytes that cross a cut change from the cut before. An unknown size forbids it.
        changes, unknown = Counter[int](), set[int]()
        for name in (name for name in self._read if self._written[name] in segment):
            crossed = range(self._written[name] + 1, self._read[name][-1] + 1)
            if (size := self.graph.tensor(name).nbytes) is None:
                unknown.update(crossed)
            changes[crossed.start] += size or 0
            changes[crossed.stop] -= size or 0
        crossing = list(itertools.accumulate(changes[cut] for cut in range(segment.stop)))
        # A cut before a product leaves each activation with the product that it fuses into.
        before_product, middle = set(products), segment.start + segment.stop
        ranked = [
            (crossing[cut], cut not in before_product, abs(2 * cut - middle), cut)
            for cut in allowed[len(allowed) // 4 : len(allowed) - len(allowed) // 4]
            if cut not in unknown
        ]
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
            node.output[0]: graph.value(node.output[0])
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
