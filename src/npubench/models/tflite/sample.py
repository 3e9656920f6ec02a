"""The tiny model that a probe tries: in 8 bits, which every NPU takes."""

from pathlib import Path

from npubench.models.tflite.encoding import Encoding
from npubench.models.tflite.flat import Flat

SHAPE = (1, 4, 4, 8)


def write_sample(folder: Path) -> Path:
    """Write a model that adds its input to itself."""
    flat, encoding = Flat(), Encoding("int8", 0.1)
    x, y = (flat.tensor(name, SHAPE, encoding) for name in "xy")
    flat.operator("ADD", [x, x], y)
    path = folder / "probe.tflite"
    path.write_bytes(flat.finish([x], [y]))
    return path
