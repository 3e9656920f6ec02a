"""A workload's stored arrays, and their conversion to and from a model's types."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from npubench.models.runtime import Array, Feed
from npubench.models.tflite.encoding import Encoding
from npubench.store.records import Crop, Port, Workload

Role = Literal[
    "inputs", "calibration", "ranges", "reference", "real", "labels", "exact", "ranks", "answers"
]


def save(folder: Path, role: Role, index: int, arrays: Iterable[Array]) -> None:
    # By position: a tensor's name may hold anything.
    np.savez(folder / f"{role}-{index}.npz", *arrays)


def load(folder: Path, role: Role, index: int = 0) -> list[Array]:
    with np.load(folder / f"{role}-{index}.npz") as arrays:
        return list(arrays.values())


def has(folder: Path, role: Role, index: int = 0) -> bool:
    return (folder / f"{role}-{index}.npz").exists()


def load_all(folder: Path, role: Role) -> Iterator[list[Array]]:
    index = 0
    while has(folder, role, index):
        yield load(folder, role, index)
        index += 1


def load_calibration(folder: Path, workload: Workload) -> Iterator[list[Array]]:
    """The samples to calibrate on. Those that are held out are never among them."""
    if has(folder, "calibration"):
        return load_all(folder, "calibration")
    first = workload.samples + workload.held_out
    numbers = range(first, first + workload.for_calibration) or workload.tested()
    return (load(folder, "inputs", index) for index in numbers)


def load_expected(folder: Path, index: int) -> tuple[list[Array], list[Array]]:
    """A sample's right outputs, and their positions that are no padding."""
    return load(folder, "reference", index), load(folder, "real", index)


def save_labels(folder: Path, index: int, labels: Feed) -> None:
    save(folder, "labels", index, [np.array(list(labels), str), *labels.values()])


def load_labels(folder: Path, index: int) -> Feed:
    names, *arrays = load(folder, "labels", index)
    return dict(zip(names.tolist(), arrays, strict=True))


def encode(ports: Sequence[Port], arrays: Sequence[Array]) -> Feed:
    """The workload's inputs as the model takes them. A caller does this outside the timed run."""
    feed = {}
    for port, array in zip(ports, arrays, strict=True):
        laid_out = np.moveaxis(array, 1, -1).copy() if port.channels_last else array
        with np.errstate(over="ignore"):
            feed[port.name] = encoding(port).encode(laid_out)
    return feed


def decode(ports: Sequence[Port], crop: Crop | None, arrays: Sequence[Array]) -> list[Array]:
    """A model's outputs, dequantized and without padding, so that they match the reference."""
    values: list[Array] = []
    for port, array in zip(ports, arrays, strict=True):
        value = encoding(port).decode(np.moveaxis(array, -1, 1) if port.channels_last else array)
        if port.continues is not None:
            value = np.concatenate([values.pop(), value], port.continues)
        values.append(value)
    if crop is None:
        return values
    whole = np.stack(values) if len(values) > 1 else values[0]
    return [whole.reshape(crop.whole)[tuple(map(slice, crop.useful))]]


def encoding(port: Port) -> Encoding:
    return Encoding(port.dtype, port.scale or 0.0, port.zero_point)
