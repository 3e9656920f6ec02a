"""A workload's stored arrays, and their conversion at a model's edge."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from npubench.models.runtime import Array, Feed
from npubench.store.records import Crop, Port

Role = Literal["inputs", "calibration", "reference", "exact", "taps"]


def save(folder: Path, role: Role, index: int, arrays: Iterable[Array]) -> None:
    # By position: a tensor's name may hold anything.
    np.savez(folder / f"{role}-{index}.npz", *arrays)


def load(folder: Path, role: Role, index: int = 0) -> list[Array]:
    with np.load(folder / f"{role}-{index}.npz") as arrays:
        return list(arrays.values())


def load_all(folder: Path, role: Role) -> Iterator[list[Array]]:
    index = 0
    while (folder / f"{role}-{index}.npz").exists():
        yield load(folder, role, index)
        index += 1


def encode(ports: Sequence[Port], arrays: Sequence[Array]) -> Feed:
    """The workload's inputs as the model takes them. A caller does this outside the timed run."""
    feed = {}
    for port, array in zip(ports, arrays, strict=True):
        if port.scale is not None:
            limits = np.iinfo(port.dtype)
            steps = np.rint(array / np.float32(port.scale)) + port.zero_point
            array = np.clip(steps, limits.min, limits.max)
        feed[port.name] = np.asarray(array, port.dtype)
    return feed


def decode(ports: Sequence[Port], crop: Crop | None, arrays: Sequence[Array]) -> list[Array]:
    """A model's outputs as the answer that they stand for."""
    values = [
        array if port.scale is None else (array.astype(np.float32) - port.zero_point) * port.scale
        for port, array in zip(ports, arrays, strict=True)
    ]
    if crop is None:
        return values
    return [np.stack(values).reshape(crop.whole)[tuple(map(slice, crop.useful))]]
