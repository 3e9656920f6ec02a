"""A workload's graph before its weights are written, with a function that writes them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnx

from npubench.models.runtime import Array, Feed
from npubench.store.records import Crop

# From a workload's inputs to its right outputs.
Answer = Callable[[Feed], list[Array]]


@dataclass(frozen=True, kw_only=True)
class Exact:
    """A generator's own inputs and reference, used in place of random inputs and the runtime."""

    draw: Callable[[], Feed]
    answer: Answer
    macs: int
    crop: Crop


@dataclass(frozen=True, kw_only=True)
class Draft:
    model: onnx.ModelProto
    # Writes the weights into a folder, and leaves `model` pointing at them.
    write_weights: Callable[[Path], None]
    exact: Exact | None = None
    # The test inputs, where random ones would not do.
    samples: tuple[Feed, ...] = ()
    demands: tuple[str, ...] = ()
    # For each input, the axes along which a user's samples may be cut or padded to fit.
    open_axes: Mapping[str, Collection[int]] = field(default_factory=dict)
