"""The batched MatMul of usefulsensors/qc_npu_benchmark, with the same inputs, in several forms.

Every form computes the same product, and is credited with that product's operations only.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from npubench.errors import CellError
from npubench.models.runtime import Array, Feed
from npubench.models.workloads.draft import Draft, Exact
from npubench.models.workloads.network import Network, Ref
from npubench.store.records import Crop

_INPUT_RANGE = 0.2
# The NPU convolves fastest on images of this width.
_BEST_WIDTH = 32
_DEMANDS = {
    "heads_first": "heads on the first axis",
    "flat": "three-dimensional buffers",
    "transposed": "B transposed",
    "split": "a buffer for each head",
    "conv": "a buffer for each head",
}


def matmul(
    g: Network, batch: int, m: int, n: int, k: int, pad: int, weights: str, form: str
) -> Draft:
    if form == "conv" and weights == "live":
        # With live weights the NPU's compiler never finishes.
        raise CellError("unsupported", "The conv form needs `weights: constant`.")
    layout = Form(batch, m, n, k, pad, weights, form)
    (rows, columns), pieces, (a_shape, b_shape) = layout.padded, layout.pieces, layout.shapes
    suffixes = [str(piece) if pieces > 1 else "" for piece in range(pieces)]

    @functools.cache
    def operands() -> dict[str, Array]:
        """Each piece of A and of B in this form, by name, and in the order of live inputs."""
        rng = np.random.default_rng(g.seed)
        a = rng.random((batch, m, k)).astype(np.float32) * _INPUT_RANGE
        b = rng.random((batch, k, n)).astype(np.float32) * _INPUT_RANGE
        a = np.pad(a, ((0, 0), (0, rows - m), (0, 0)))
        b = np.pad(b, ((0, 0), (0, 0), (0, columns - n)))
        b = np.ascontiguousarray(b.swapaxes(1, 2) if layout.turns_b else b)
        sides = {"a": a.reshape(pieces, *a_shape), "b": b.reshape(pieces, *b_shape)}
        return {f"{side}{s}": sides[side][i] for i, s in enumerate(suffixes) for side in sides}

    outputs = []
    for suffix in suffixes:
        a = g.input(f"a{suffix}", *a_shape)
        if weights == "live":
            b = g.input(f"b{suffix}", *b_shape)
        else:
            b = g.stored(b_shape, functools.partial(lambda name: operands()[name], f"b{suffix}"))
        outputs.append(_product(g, form, a, b))
    draft = g.finish(*outputs)

    def draw() -> Feed:
        return {value.name: operands()[value.name] for value in draft.model.graph.input}

    def answer(feed: Feed) -> list[Array]:
        both = [feed.get(name, seeded) for name, seeded in operands().items()]
        a, b = replace(layout, weights="live").plain_operands(both)
        heads = (x.astype(float) @ y.astype(float) for x, y in zip(a[0], b[0], strict=True))
        return [np.stack([head.astype(np.float32) for head in heads])]

    demands = []
    if weights == "constant":
        demands.append("B fixed when the model is built")
    if (rows, columns) != (m, n):
        demands.append(f"buffers padded to {rows} rows and {columns} columns")
    if form in _DEMANDS:
        demands.append(_DEMANDS[form])
    exact = Exact(
        draw=draw,
        answer=answer,
        macs=batch * m * n * k,
        crop=Crop(whole=(batch, rows, columns), useful=(batch, m, n)),
    )
    return replace(draft, exact=exact, demands=tuple(demands))


@dataclass(frozen=True)
class Form:
    """How one form's buffers stand for the plain form's A, B and product."""

    batch: int
    m: int
    n: int
    k: int
    pad: int
    weights: str
    form: str

    @property
    def padded(self) -> tuple[int, int]:
        """The rows and columns of the product."""
        return math.ceil(self.m / self.pad) * self.pad, math.ceil(self.n / self.pad) * self.pad

    @property
    def pieces(self) -> int:
        return self.batch if self.form in ("split", "conv") else 1

    @property
    def turns_b(self) -> bool:
        return self.form in ("transposed", "conv")

    @property
    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of one piece of A and of B."""
        (m, n), k, batch = self.padded, self.k, self.batch
        if self.form == "conv":
            width = image_width(m)
            return (1, m // width, width, k), (n, k, 1, 1)
        lead = {"heads_first": (batch, 1), "flat": (batch,), "split": ()}.get(self.form, (1, batch))
        return (*lead, m, k), (*lead, n, k) if self.turns_b else (*lead, k, n)

    def plain_operands(self, inputs: Sequence[Array]) -> list[Array]:
        """From this form's inputs: A, and B if it is live."""
        lead, (rows, columns), live = (1, self.batch), self.padded, self.weights == "live"
        a = np.stack(inputs[::2] if live else inputs).reshape(*lead, rows, self.k)[:, :, : self.m]
        if not live:
            return [a]
        b = np.stack(inputs[1::2])
        if self.turns_b:
            b = b.reshape(*lead, columns, self.k).swapaxes(2, 3)
        return [a, np.ascontiguousarray(b.reshape(*lead, self.k, columns)[..., : self.n])]

    def code_for_inputs(self) -> str:
        """The body of a function from the plain form's `arrays` to this form's."""
        (rows, columns), live = self.padded, self.weights == "live"
        a_shape, b_shape = self.shapes
        lines = ["a, b = arrays" if live else "(a,) = arrays"]
        if rows > self.m:
            lines.append(f"a = np.pad(a, ((0, 0), (0, 0), (0, {rows - self.m}), (0, 0)))")
        lines.append(f"a = a.reshape{(self.pieces, *a_shape)}")
        if not live:
            return "\n".join([*lines, "return list(a)"])
        if columns > self.n:
            lines.append(f"b = np.pad(b, ((0, 0), (0, 0), (0, 0), (0, {columns - self.n})))")
        turned = "b.swapaxes(2, 3)" if self.turns_b else "b"
        lines.append(f"b = {turned}.reshape{(self.pieces, *b_shape)}")
        return "\n".join([*lines, "return [piece for pair in zip(a, b) for piece in pair]"])

    def code_for_outputs(self) -> str:
        """The body of a function from this form's `arrays` to the plain form's."""
        whole = "np.stack(arrays)" if self.pieces > 1 else "arrays[0]"
        return f"return [{whole}.reshape{(1, self.batch, *self.padded)}[..., :{self.m}, :{self.n}]]"


def image_width(rows: int) -> int:
    """The best width for an image with a pixel for each row of a product."""
    widths = [width for width in range(1, rows + 1) if rows % width == 0]
    return min(widths, key=lambda width: (width < _BEST_WIDTH, abs(width - _BEST_WIDTH)))


def _product(g: Network, form: str, a: Ref, b: Ref) -> Ref:
    if form == "conv":
        # The NPU keeps channels last, so for it these two Transposes cancel its own.
        image = g.op("Conv", g.op("Transpose", a, perm=(0, 3, 1, 2)), b, kernel_shape=(1, 1))
        return g.op("Transpose", image, perm=(0, 2, 3, 1))
    return g.op("MatMul", a, g.op("Transpose", b, perm=(0, 1, 3, 2)) if form == "transposed" else b)
