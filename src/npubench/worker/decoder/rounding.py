"""Round a decoder's matrices a layer at a time, so that memory follows the largest layer.

Each finished layer is saved, so a build that was stopped goes on from there.
"""

import functools
import math
import operator
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npubench.hardware import machine
from npubench.models.decoder import forward, sizes
from npubench.models.decoder.forms import HEAD, is_mixed
from npubench.models.decoder.weights import Layer, Weights
from npubench.models.runtime import Array
from npubench.models.schemes import grids
from npubench.models.schemes.catalog import GPTQ, INTEGERS, bits
from npubench.models.schemes.gptq import Gptq, moments_of
from npubench.models.schemes.grids import Grid, Rounded
from npubench.specs import Decoder, Scheme
from npubench.store import atomic
from npubench.worker import pulse

# Columns are rounded apart from each other. So many are one thread's task.
_COLUMNS = 512
# The harm of rounding each matrix is measured on the start of a few passages.
_TRIED_PASSAGES, _TRIED_TOKENS = 4, 128
_STATE_FILE = "state.npz"


class Rounding:
    """The matrices of one model in one scheme. `folder` keeps those that took calibration."""

    def __init__(self, weights: Weights, scheme: Scheme, folder: Path) -> None:
        self._weights, self._scheme, self._folder = weights, scheme, folder
        self._decoder, self._bits = weights.decoder, bits(scheme.weights)
        self._is_mixed = is_mixed(scheme)
        self._needs_text = scheme.rounding == GPTQ or self._is_mixed
        # Not numpy's own threads: those would leave all but the products on one core.
        self._map = ThreadPoolExecutor(machine.usable_cores()).map

    def calibrate(self, passages: Sequence[Array], *, with_head: bool) -> None:
        """Pass the passages through the float model, and round each layer on the way."""
        if not self._needs_text:
            return
        done, states = self._resumed(passages)
        for index in pulse.counted("layer", done, self._decoder.layers):
            states = self._round_layer(index, states)
            _save(self._folder / _STATE_FILE, [np.array(index + 1), *states])
        if with_head:
            gain, matrix = self._weights.head()
            gptq = self._gptq([forward.norm(self._decoder, x, gain) for x in states])
            self._keep(HEAD, self._rounded(matrix, self._bits, gptq), math.inf)

    def most_harmful(self, share: float) -> list[str]:
        """The matrices that gain most from each added bit, up to this share of all weights."""
        if not share:
            return []
        counts = dict(matrix_sizes(self._decoder))
        chosen, left = [], share * sum(counts.values())
        for name in sorted(counts, key=lambda name: -self._harm(name) / counts[name]):
            if counts[name] <= left:
                chosen.append(name)
                left -= counts[name]
        return chosen

    def weights(self, widths: Mapping[str, int | None]) -> Weights:
        """`widths` has the bits of each matrix by its operator's name, or None for floats."""

        def pick(name: str, matrix: Array) -> Array | Rounded:
            if (width := widths[name]) is None:
                return matrix
            if width != self._bits or not self._needs_text:
                return self._rounded(matrix, width, None)
            with np.load(self._file(name)) as saved:
                integers, scales, _ = saved.values()
            block = self._block(len(matrix), width)
            return Rounded(integers, Grid(width, block, scales, for_npu=self._for_npu))

        return _Picked(self._decoder, self._weights.source, pick)

    def discard(self) -> None:
        # First, so that no later attempt takes what is left for finished layers.
        (self._folder / _STATE_FILE).unlink(missing_ok=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _for_npu(self) -> bool:
        return self._scheme.activations in INTEGERS

    def _resumed(self, passages: Sequence[Array]) -> tuple[int, list[Array]]:
        """How many layers are done, and each passage as it leaves the last of them."""
        self._folder.mkdir(exist_ok=True)
        if (self._folder / _STATE_FILE).exists():
            with np.load(self._folder / _STATE_FILE) as saved:
                done, *states = saved.values()
            return int(done), states
        table, first = self._weights.embedding(), self._decoder.first_token
        return 0, [table[np.insert(passage, 0, first)[None]] for passage in passages]

    def _round_layer(self, index: int, states: Sequence[Array]) -> list[Array]:
        decoder, layer = self._decoder, self._weights.layer(index)
        inputs: dict[tuple[str, ...], dict[int, Array]] = {}

        def run(number: int) -> Array:
            def product(names: tuple[str, ...], x: Array) -> Array:
                inputs.setdefault(names, {})[number] = x
                return forward.exact_product(layer, names, x)

            return forward.through_layer(decoder, index, layer, states[number], product).output

        outputs = list(self._map(run, range(len(states))))
        for names in list(inputs):
            gptq = self._gptq([x for _, x in sorted(inputs.pop(names).items())])
            for name in names:
                rounded = self._rounded(layer[name], self._bits, gptq)
                changed = {**layer, name: rounded.values()} if self._is_mixed else None
                harm = self._change(index, changed, states, outputs) if changed else 0.0
                self._keep(f"layers.{index}/{name}", rounded, harm)
        return outputs

    def _gptq(self, inputs: Sequence[Array]) -> Gptq | None:
        if self._scheme.rounding != GPTQ:
            return None
        # Without the first token, which is computed ahead in float.
        rows = np.concatenate([x[0, 1:] for x in inputs])
        return Gptq(functools.reduce(operator.iadd, self._map(moments_of, np.array_split(rows, 2))))

    def _block(self, rows: int, width: int) -> int:
        if self._for_npu:
            return grids.npu_block(rows, self._scheme.block_size if width == 4 else None)
        return self._scheme.block_size or rows

    def _rounded(self, matrix: Array, width: int, gptq: Gptq | None) -> Rounded:
        def part(first: int) -> Rounded:
            own = np.ascontiguousarray(matrix[:, first : first + _COLUMNS])
            block, importance = self._block(len(own), width), gptq.importance if gptq else None
            grid = grids.symmetric(own, width, block, importance, for_npu=self._for_npu)
            return gptq.rounded(own, grid) if gptq else grid.nearest(own)

        return grids.side_by_side(list(self._map(part, range(0, matrix.shape[1], _COLUMNS))))

    def _change(
        self, index: int, layer: Layer, states: Sequence[Array], outputs: Sequence[Array]
    ) -> float:
        """How far a changed layer moves a token, for that token's own size."""

        def of_passage(number: int) -> Array:
            x, right = (side[number][:, :_TRIED_TOKENS] for side in (states, outputs))
            error = forward.through_layer(self._decoder, index, layer, x).output - right
            return np.asarray((np.square(error).sum(axis=2) / np.square(right).sum(axis=2))[0, 1:])

        numbers = range(0, len(states), max(len(states) // _TRIED_PASSAGES, 1))[:_TRIED_PASSAGES]
        return float(np.concatenate(list(self._map(of_passage, numbers))).mean())

    def _file(self, name: str) -> Path:
        return self._folder / f"{name.replace('/', '.')}.npz"

    def _keep(self, name: str, rounded: Rounded, harm: float) -> None:
        _save(self._file(name), [rounded.integers, rounded.grid.scales, np.array(harm)])

    def _harm(self, name: str) -> float:
        with np.load(self._file(name)) as saved:
            return float(saved[saved.files[-1]])


def matrix_sizes(decoder: Decoder) -> Iterator[tuple[str, int]]:
    """The name of each matrix's operator, and its number of weights. The head is left out."""
    for index in range(decoder.layers):
        for name, shape in sizes.products(decoder).items():
            yield f"layers.{index}/{name}", math.prod(shape)


@dataclass(frozen=True)
class _Picked(Weights):
    pick: Callable[[str, Array], Any]

    def layer(self, index: int) -> Layer:
        layer = dict(super().layer(index))
        for name in pulse.each(sizes.products(self.decoder)):
            layer[name] = self.pick(f"layers.{index}/{name}", layer[name])
        return layer

    def head(self) -> tuple[Array, Any]:
        gain, matrix = super().head()
        return gain, self.pick(HEAD, matrix)


def _save(path: Path, arrays: Sequence[Array]) -> None:
    with atomic.replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, *arrays)
