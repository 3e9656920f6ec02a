"""Inputs from a user's .npz and .npy files."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from npubench.errors import CellError, unknown
from npubench.models.graph.shapes import Tensor, shape_text
from npubench.models.runtime import Array, Feed


def read_feeds(files: tuple[Path, ...], inputs: Mapping[str, Tensor]) -> Iterator[Feed]:
    """Each sample in the files. An array holds one sample, or several along its first axis."""
    for file in files:
        arrays = _match(file, _load(file), inputs)
        samples = {name: _samples(file, name, arrays[name], inputs[name]) for name in inputs}
        counts = {len(values) for values in samples.values()}
        if len(counts) > 1:
            found = ", ".join(f"{len(values)} of '{name}'" for name, values in samples.items())
            raise CellError("failed", f"{file.name} holds unequal numbers of samples: {found}.")
        for index in range(counts.pop()):
            yield {name: np.array(values[index], order="C") for name, values in samples.items()}


def _load(file: Path) -> dict[str, Array]:
    try:
        # Pickled objects stay refused, as by default: loading one would run its code.
        loaded = np.load(file)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return {name: np.asarray(array) for name, array in loaded.items()}
    except MemoryError:
        raise
    # numpy lets through whatever its parsers of headers and of zip files raise.
    except Exception as error:
        raise CellError(
            "failed",
            f"{file.name} is not a whole .npy or .npz file of plain arrays. "
            "Save it with numpy.savez(file, input_name=array).",
        ) from error


def _match(file: Path, arrays: dict[str, Array], inputs: Mapping[str, Tensor]) -> dict[str, Array]:
    unnamed = list(arrays) == [f"arr_{index}" for index in range(len(inputs))]
    if unnamed or len(arrays) == len(inputs) == 1:
        return dict(zip(inputs, arrays.values(), strict=True))
    if missing := [name for name in inputs if name not in arrays]:
        spare = [name for name in arrays if name and name not in inputs]
        hint = unknown("input", spare[0], inputs) if spare else "use an .npz with one per input."
        raise CellError("failed", f"{file.name} has no array for the input '{missing[0]}': {hint}")
    return arrays


def _samples(file: Path, name: str, array: Array, tensor: Tensor) -> Array:
    shape = tensor.shape or ()
    # Leading dimensions of 1 are the batch, which people often leave out or stack along.
    core = next((shape[axis:] for axis, size in enumerate(shape) if size != 1), ())[1:]
    size = math.prod(shape)
    tail = array.shape[array.ndim - len(core) :]
    rows = size // max(math.prod(core), 1)
    stacked = array.ndim > len(core) and array.shape[-len(core) - 1] == rows
    batched = len(shape) == array.ndim == len(core) + 1
    if not array.size or array.size % size or tail != core or not (stacked or batched or size == 1):
        raise CellError(
            "failed",
            f"In {file.name}, the array for '{name}' is {shape_text(array.shape)}, but the model "
            f"takes {tensor}. Give that shape, or several such stacked on a first axis.",
        )
    where = f"In {file.name}, the array for '{name}'"
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise CellError("failed", f"{where} holds values that are not finite numbers.")
    values: Array = array.astype(tensor.dtype, copy=False)
    if values.dtype.kind != "f" and not np.array_equal(values, array):
        raise CellError("failed", f"{where} holds values that {tensor.dtype} can't represent.")
    return values.reshape(-1, *shape)
