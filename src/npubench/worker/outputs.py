"""Decide how each of a workload's outputs is judged, and whether it can be at all."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npubench.models.graph import flow, whole_numbers
from npubench.models.graph.files import subgraphs
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph, attribute, is_random
from npubench.models.runtime import Array, Feed
from npubench.models.workloads.draft import Answer
from npubench.store.records import Output

# A random choice among a few values can repeat once by chance.
_REPEATS = 3
# From this size on, a 32-bit float has no fraction.
_ALL_ARE_WHOLE = 2**23
# In the names of ONNX's and TFLite's operators that can make probabilities, or their logarithms.
_SQUASHING = re.compile(r"softmax|sigmoid|classifier|normalizer|^(logistic|exp|log|div)$")


class Outputs:
    """Is shown the reference's answer to each sample."""

    def __init__(self, graph: Graph, answer: Answer) -> None:
        self._graph, self._answer = graph, answer
        self._draws = [node for node in graph.nodes if is_random(node)]
        self._dtypes: list[np.dtype] = []
        self._random: set[int] = set()
        self._finite: set[int] = set()
        self._nonzero: set[int] = set()
        self._padded = False
        carriers = whole_numbers.carriers(graph)
        # For the outputs that may hold whole numbers: by axis, the slices that did in every sample.
        self._whole: dict[int, dict[int, Array]] = {
            index: {} for index, name in enumerate(graph.outputs) if name in carriers
        }
        self._fractional: set[int] = set()

    @property
    def is_random(self) -> bool:
        return bool(self._random)

    def add(self, feed: Feed, outputs: Sequence[Array], real: Sequence[Array]) -> None:
        self._dtypes = [output.dtype for output in outputs]
        for index, (output, counts) in enumerate(zip(outputs, real, strict=True)):
            finite = np.isfinite(output) & counts
            self._padded |= not counts.all()
            if finite.any():
                self._finite.add(index)
            if output.any(where=finite):
                self._nonzero.add(index)
            if index in self._whole and output.dtype.kind == "f" and output.size:
                self._add_whole(index, output)
        # Only runs can tell: the inputs may scale the noise to zero.
        for _ in range(_REPEATS if self._draws and not self._random else 0):
            pairs = enumerate(zip(outputs, self._answer(feed), strict=True))
            self._random |= {i for i, pair in pairs if not np.array_equal(*pair, equal_nan=True)}

    def _add_whole(self, index: int, output: Array) -> None:
        whole = (output == output.round()) & (np.abs(output.astype(float)) < _ALL_ARE_WHOLE)
        if not whole.all():
            self._fractional.add(index)
        for axis in range(output.ndim):
            slices = np.moveaxis(whole, axis, 0).reshape(output.shape[axis], -1).all(axis=1)
            before = self._whole[index].get(axis, slices)
            # The data decides how many rows there are, so no row is special.
            fixed = before.shape == slices.shape
            self._whole[index][axis] = before & slices if fixed else np.array([], bool)

    def _with_whole_numbers(self, index: int, output: Output) -> Output:
        if index not in self._whole or self._dtypes[index].kind != "f":
            return output
        if index not in self._fractional:
            return replace(output, discrete=True)
        lengths = {axis: len(whole) for axis, whole in self._whole[index].items() if whole.any()}
        if not lengths:
            return output
        # The axis of the fields. Along another, the rows that only pad the list are whole too.
        axis = min(lengths, key=lambda a: (lengths[a] != sum(output.joined), lengths[a], -a))
        indices = tuple(np.flatnonzero(self._whole[index][axis]).tolist())
        return replace(output, whole_axis=axis, whole_indices=indices)

    def judged(self) -> tuple[tuple[Output, ...], str, tuple[str, ...]]:
        """Each output; why none can be compared, if that is so; and remarks on any left out."""
        graph = self._graph
        outputs = [
            self._with_whole_numbers(index, _output(graph, name, dtype))
            for index, (name, dtype) in enumerate(zip(graph.outputs, self._dtypes, strict=False))
        ]
        every = set(range(len(outputs)))
        # Such as the cache that a decoder's branch doesn't write.
        always_empty = {i for i in every if graph.tensor(outputs[i].name).elements == 0}
        empty = every - self._finite - self._random
        # Class 0 is an answer, but a count of 0 beside an empty list is none.
        integers = {i for i in self._finite if outputs[i].discrete and self._dtypes[i].kind != "f"}
        classes = integers if empty <= always_empty else set()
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
        if self._padded:
            remarks.append("Padded positions were not compared.")
        return tuple(outputs), "", tuple(remarks)

    def _why_none(self, outputs: Sequence[Output]) -> str:
        if self._random:
            node = self._draws[-1]
            return (
                f"The model is random ({node.op_type} '{node.name}'), so two right answers differ "
                "and none was compared. To check it, keep only tensors from before the noise with "
                f"--outputs, or the part after it with --after {shlex.quote(node.output[0])}. "
                "If an input scales the noise, --pin can turn it off instead."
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
    counted = op_type.lower().startswith("arg") or whole_numbers.is_counted(graph, source)
    amounts = (dtype.itemsize < 4 and not counted) or is_product(op_type)
    merged = flow.source(graph, name, flow.RESHAPES | flow.CONVERSIONS)
    layout, shape = (graph.tensor(tensor).shape or () for tensor in (merged, name))
    return Output(
        name=name,
        discrete=dtype.kind == "b" or (dtype.kind in "iu" and not amounts),
        layout=layout if _longer_axes(layout) > _longer_axes(shape) else (),
        joined=_joined(graph, source),
        squashed=_is_squashed(graph, name),
    )


def _joined(graph: Graph, name: str) -> tuple[int, ...]:
    node = graph.producer.get(name)
    if node is None or node.op_type != "Concat":
        return ()
    shapes = [shape for operand in node.input if (shape := graph.tensor(operand).shape)]
    known = len(shapes) == len(node.input)
    return tuple(shape[attribute(node, "axis")] for shape in shapes) if known else ()


def _is_squashed(graph: Graph, name: str) -> bool:
    """Whether a softmax or the like comes after the last weights that could set a scale."""
    reached = {name}
    for node in (node for node in reversed(graph.nodes) if not reached.isdisjoint(node.output)):
        if _SQUASHING.search(node.op_type.lower()) or any(subgraphs(node)):
            return True
        gains = (graph.tensor(gain).elements for gain in node.input if gain in graph.constants)
        scales = node.op_type == "Mul" and any(count != 1 for count in gains)
        if not scales and not is_product(node.op_type):
            reached.update(node.input)
    return False


def _longer_axes(shape: tuple[int, ...]) -> int:
    return sum(size > 1 for size in shape)
