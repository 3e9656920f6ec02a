"""Decide how each of a workload's outputs is judged, and whether it can be at all."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npubench.models.graph import flow
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph, is_random
from npubench.models.runtime import Array, Feed
from npubench.models.workloads.draft import Answer
from npubench.store.records import Output

# A random choice among a few values can repeat once by chance.
_REPEATS = 3


class Outputs:
    """Is shown the reference's answer to each sample."""

    def __init__(self, graph: Graph, answer: Answer) -> None:
        self._graph, self._answer = graph, answer
        self._draws = [node for node in graph.nodes if is_random(node)]
        self._dtypes: list[np.dtype] = []
        self._random: set[int] = set()
        self._finite: set[int] = set()
        self._nonzero: set[int] = set()

    @property
    def is_random(self) -> bool:
        return bool(self._random)

    def add(self, feed: Feed, outputs: Sequence[Array], real: Sequence[Array]) -> None:
        self._dtypes = [output.dtype for output in outputs]
        for index, (output, counts) in enumerate(zip(outputs, real, strict=True)):
            finite = np.isfinite(output) & counts
            if finite.any():
                self._finite.add(index)
            if output.any(where=finite):
                self._nonzero.add(index)
        # Only runs can tell: the inputs may scale the noise to zero.
        for _ in range(_REPEATS if self._draws and not self._random else 0):
            pairs = enumerate(zip(outputs, self._answer(feed), strict=True))
            self._random |= {i for i, pair in pairs if not np.array_equal(*pair, equal_nan=True)}

    def judged(self) -> tuple[tuple[Output, ...], str, tuple[str, ...]]:
        """Each output; why none can be compared, if that is so; and remarks on any left out."""
        graph = self._graph
        outputs = [
            _output(graph, name, dtype)
            for name, dtype in zip(graph.outputs, self._dtypes, strict=False)
        ]
        every = set(range(len(outputs)))
        # Such as the cache that a decoder's branch doesn't write.
        always_empty = {i for i in every if graph.tensor(outputs[i].name).elements == 0}
        empty = every - self._finite - self._random
        # Class 0 is an answer, but a count of 0 beside an empty list is none.
        classes = {i for i in self._finite if outputs[i].discrete and empty <= always_empty}
        useful = (self._nonzero | classes) - self._random
        left_out = self._random | empty if useful else every
        outputs = [replace(output, compared=i not in left_out) for i, output in enumerate(outputs)]
        if not useful:
            return tuple(outputs), self._why_none(outputs), ()
        remarks = [
            f"The output '{outputs[i].name}' was not compared: the reference's is {why}."
            for why, indices in (
                ("random", self._random),
                ("empty or infinite", empty - always_empty),
            )
            for i in sorted(indices)
        ]
        return tuple(outputs), "", tuple(remarks)

    def _why_none(self, outputs: Sequence[Output]) -> str:
        if self._random:
            node = self._draws[0]
            return (
                f"The model is random ({node.op_type} '{node.name}'), so two right answers differ "
                "and none was compared. To check it, turn its noise off with --pin, or keep only "
                "tensors from before the noise with --outputs."
            )
        what = "empty or wholly infinite" if len(self._finite) < len(outputs) else "all zeros"
        return (
            f"The reference's answer is {what} on these inputs, so nothing was compared. Give "
            "--inputs on which it finds something, or judge earlier tensors with --outputs."
        )


def _output(graph: Graph, name: str, dtype: np.dtype) -> Output:
    source = flow.source(graph, name)
    op_type = graph.producer[source].op_type if source in graph.producer else ""
    # Narrow integers are quantized amounts, and so are the sums of an integer product.
    amounts = (dtype.itemsize < 4 and not op_type.lower().startswith("arg")) or is_product(op_type)
    merged = flow.source(graph, name, flow.RESHAPES | flow.CONVERSIONS)
    layout, shape = (graph.tensor(one).shape or () for one in (merged, name))
    return Output(
        name=name,
        discrete=dtype.kind == "b" or (dtype.kind in "iu" and not amounts),
        layout=layout if _longer_axes(layout) > _longer_axes(shape) else (),
    )


def _longer_axes(shape: tuple[int, ...]) -> int:
    return sum(size > 1 for size in shape)
