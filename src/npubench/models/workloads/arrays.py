"""Inputs from a user's .npz and .npy files."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.errors import CellError, unknown
from npubench.models.graph.shapes import Tensor, shape_text
from npubench.models.runtime import Array, Feed
from npubench.models.tflite.encoding import Encoding
from npubench.models.workloads.masks import Mask


@dataclass(frozen=True)
class Wanted:
    """What one of a model's inputs takes."""

    tensor: Tensor
    # The axes along which an array may be cut or padded to fit.
    open_axes: Collection[int] = ()
    mask: Mask | None = None
    # The scale of the integers that a quantized model takes in its place.
    encoding: Encoding | None = None


@dataclass(frozen=True)
class Sample:
    feed: Feed
    # Its share of the file's other arrays.
    labels: Feed
    # Whether it was cut or padded.
    fitted: bool = False
    # For raw data: what is known of each row of the batch. See store/notes.py.
    notes: tuple[Mapping[str, object], ...] = ()


def read_samples(files: tuple[Path, ...], inputs: Mapping[str, Wanted]) -> Iterator[Sample]:
    """Each sample in the files. An array holds one sample, or several along its first axis."""
    for file in files:
        given, others = _match(file, _load(file), inputs)
        at_start = any(_pads_at_start(array, inputs[name].mask) for name, array in given.items())
        arrays = {
            name: taken(f"In {file.name}, the array for '{name}'", array, inputs[name], at_start)
            for name, array in given.items()
        }
        fitted = any(arrays[name].shape != given[name].shape for name in given)
        samples = {
            n: array.reshape(-1, *inputs[n].tensor.shape or ()) for n, array in arrays.items()
        }
        counts = {len(values) for values in samples.values()} or {1}
        if len(counts) > 1:
            listed = ", ".join(f"{len(values)} of '{name}'" for name, values in samples.items())
            raise CellError("failed", f"{file.name} holds unequal numbers of samples: {listed}.")
        (count,) = counts
        rows = [len(np.atleast_1d(next(iter(side.values()), 0))) for side in (given, arrays)]
        labels = {name: _shares(array, count, *rows) for name, array in others.items()}
        for index in range(count):
            feed = {
                name: np.array(samples[name][index], order="C") if name in samples else _empty(port)
                for name, port in inputs.items()
            }
            yield Sample(feed, {name: shares[index] for name, shares in labels.items()}, fitted)


def as_type(array: Array, dtype: str) -> Array | None:
    """None if that would overflow, or change a whole number."""
    with np.errstate(all="ignore"):
        values: Array = array.astype(dtype, copy=False)
    if values.dtype.kind in "biu":
        return values if np.array_equal(values, array) else None
    return values if np.array_equal(np.isfinite(values), np.isfinite(array)) else None


def _load(file: Path) -> dict[str, Array | None]:
    """None stands for an array of Python objects: loading one would run its code."""
    try:
        loaded = np.load(file)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        arrays: dict[str, Array | None] = dict.fromkeys(loaded)
        with loaded:
            for name in arrays:
                with contextlib.suppress(ValueError):
                    arrays[name] = np.asarray(loaded[name])
        return arrays
    except MemoryError:
        raise
    # numpy lets through whatever its parsers of headers and of zip files raise.
    except Exception as error:
        raise _not_plain(file) from error


def _not_plain(file: Path) -> CellError:
    return CellError(
        "failed",
        f"{file.name} is not a whole .npy or .npz file of plain arrays. "
        "Save it with numpy.savez(file, input_name=array).",
    )


def _match(
    file: Path, arrays: dict[str, Array | None], inputs: Mapping[str, Wanted]
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The array for each input that is not empty, and the file's other arrays."""
    unnamed = [name for name in arrays if name.startswith("arr_")]
    keys = {name: name for name in inputs}
    if len(arrays) == len(inputs) == 1:
        keys = dict(zip(inputs, arrays, strict=True))
    elif unnamed == [f"arr_{index}" for index in range(len(inputs))]:
        keys = dict(zip(inputs, unnamed, strict=True))
    matched = {}
    for name, key in keys.items():
        if inputs[name].tensor.elements == 0:
            continue
        if key not in arrays:
            spare = [key for key in arrays if key and key not in inputs]
            hint = (
                unknown("input", spare[0], inputs) if spare else "use an .npz with one per input."
            )
            raise CellError("failed", f"{file.name} has no array for the input '{name}': {hint}")
        if (array := arrays[key]) is None:
            raise _not_plain(file)
        matched[name] = array
    used = set(keys.values())
    return matched, {k: a for k, a in arrays.items() if k not in used and a is not None}


def _empty(wanted: Wanted) -> Array:
    return np.empty(wanted.tensor.shape or (), wanted.tensor.dtype)


def taken(where: str, given: Array, wanted: Wanted, at_start: bool) -> Array:
    array = _converted(where, given, wanted)
    if array.size and not _holds_samples(array, wanted.tensor):
        array = _fitted(array, wanted, at_start)
    if not _holds_samples(array, wanted.tensor):
        raise CellError(
            "failed",
            f"{where} is {shape_text(given.shape)}, but the model takes {wanted.tensor}. "
            "Give that shape, or several such stacked on a first axis.",
        )
    return array


def _converted(where: str, array: Array, wanted: Wanted) -> Array:
    # Minus infinity is how many masks are written.
    if array.dtype.kind not in "biuf" or not (np.isfinite(array) | (array < 0)).all():
        raise CellError("failed", f"{where} holds values that are not finite numbers.")
    if wanted.encoding and array.dtype == wanted.encoding.dtype:
        array = wanted.encoding.decode(array)
    if (values := as_type(array, wanted.tensor.dtype)) is None:
        finite = array[np.isfinite(array)] if np.isfinite(array).any() else array
        raise CellError(
            "failed",
            f"{where} holds values that {wanted.tensor.dtype} can't represent: they run from "
            f"{finite.min():.6g} to {finite.max():.6g}.",
        )
    return values


def _holds_samples(array: Array, tensor: Tensor) -> bool:
    shape = tensor.shape or ()
    # Leading dimensions of 1 are the batch, which people often leave out or stack along.
    core = next((shape[axis:] for axis, size in enumerate(shape) if size != 1), ())[1:]
    size = math.prod(shape)
    if not array.size or array.size % size or array.shape[array.ndim - len(core) :] != core:
        return False
    stacked = array.ndim > len(core) and array.shape[-len(core) - 1] == size // math.prod(core)
    return stacked or len(shape) == array.ndim == len(core) + 1 or size == 1


def _pads_at_start(array: Array, mask: Mask | None) -> bool:
    if mask is None or not array.size or array.dtype.kind not in "biuf":
        return False
    shown = np.atleast_1d(mask.shows(array))
    return bool(shown[..., -1].all() and not shown[..., 0].all())


def _fitted(array: Array, wanted: Wanted, at_start: bool) -> Array:
    """Cut or padded along the open axes, at the end where the file has its padding."""
    shape = wanted.tensor.shape or ()
    filler = wanted.mask.hidden if wanted.mask else 0
    if wanted.mask and array.min() < 0:
        filler = array.min()
    for axis in sorted(wanted.open_axes, reverse=True):
        if axis == 0 or (own := axis - len(shape)) < -array.ndim:
            continue
        rows = np.moveaxis(array, own, 0)
        fit = np.full((shape[axis], *rows.shape[1:]), filler, array.dtype)
        both = min(len(rows), len(fit))
        kept = slice(-both, None) if at_start else slice(both)
        fit[kept] = rows[kept]
        array = np.moveaxis(fit, 0, own)
    if 0 in wanted.open_axes and array.ndim == len(shape):
        # Whole batches: the samples that are left over go, and too few are repeated.
        count = max(len(array) // shape[0], 1) * shape[0]
        array = np.resize(array, (count, *array.shape[1:]))
    return array


def _shares(array: Array, count: int, rows_given: int, rows_kept: int) -> list[Array]:
    """An array that is no input, divided among the samples. If it can't be, each gets it whole."""
    if array.ndim and len(array) == rows_given and rows_kept % count == 0:
        return np.split(np.resize(array, (rows_kept, *array.shape[1:])), count)
    return [array] * count
