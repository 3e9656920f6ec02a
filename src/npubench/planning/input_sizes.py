"""The sizes that a user's test inputs give to a model's open dimensions.

Only the arrays' headers are read. A file that is damaged gives none, and `prepare` says why.
"""

import contextlib
import math
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from npubench.specs import Signature

Shape = tuple[int, ...]

# What exporters call a batch, and the names of a first axis that has none.
_BATCH = re.compile(r"(?i:.*batch.*|b|bs|none)|N|unk__\d+|.*_0")


def read(files: Sequence[Path], signature: Signature) -> dict[str, int]:
    """Of several sizes the largest, since shorter samples are padded."""
    sizes: dict[str, int] = {}
    for file in files:
        # numpy lets through whatever its parsers raise.
        with contextlib.suppress(Exception):
            for name, size in of_shapes(_shapes(file, list(signature)), signature):
                sizes[name] = max(size, sizes.get(name, 0))
    return sizes


def of_shapes(shapes: Mapping[str, Shape], signature: Signature) -> Iterator[tuple[str, int]]:
    pairs = [(dims, shapes[n]) for n, dims in signature.items() if dims is not None and n in shapes]
    # An array with an axis more than its input is a stack of samples.
    counts = [shape[0] for dims, shape in pairs if len(shape) > len(dims)]
    inner = {
        dim: size
        for dims, shape in pairs
        for dim, size in zip(dims[:0:-1], shape[::-1], strict=False)
        if isinstance(dim, str)
    }
    for dims, shape in pairs:
        lengths = [1] * len(dims) + list(shape)
        for axis, (dim, size) in enumerate(zip(dims, lengths[len(shape) :], strict=True)):
            if not isinstance(dim, str):
                continue
            if axis or len(shape) != len(dims):
                yield dim, size
            # This axis may hold one sample or several.
            elif dim in inner:
                yield dim, inner[dim]
            elif counts:
                yield dim, math.ceil(size / counts[0])
            else:
                is_batch = _BATCH.fullmatch(dim) and (len(dims) > 1 or len(pairs) > 1)
                yield dim, min(size, 1) if is_batch else size


def _shapes(file: Path, inputs: Sequence[str]) -> dict[str, Shape]:
    """By input, matched as models/workloads/arrays.py does."""
    if not zipfile.is_zipfile(file):
        with file.open("rb") as array:
            shapes = {"": _shape(array)}
    else:
        with zipfile.ZipFile(file) as archive:
            shapes = {n.removesuffix(".npy"): _shape(archive.open(n)) for n in archive.namelist()}
    if len(shapes) == len(inputs) == 1:
        return dict(zip(inputs, shapes.values(), strict=True))
    return {
        name: shapes[f"arr_{i}"] for i, name in enumerate(inputs) if f"arr_{i}" in shapes
    } | shapes


def _shape(array: IO[bytes]) -> Shape:
    # Imported here, so that a plan which gives every size doesn't wait for it.
    from numpy.lib import format as npy

    is_first_version = npy.read_magic(array) == (1, 0)
    header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    return tuple(header(array)[0])
