"""The smallest models that show that a device works: each doubles its input."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx.parser

from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed


@dataclass(frozen=True)
class Tiny:
    dtype: str
    graph: str

    def view(self) -> Graph:
        header = '<ir_version: 10, opset_import: ["" : 21]>'
        return Graph(onnx.parser.parse_model(f"{header} {self.graph}"))

    def serialized(self) -> bytes:
        return self.view().model.SerializeToString()

    def write(self, folder: Path) -> Path:
        path = folder / f"tiny-{self.dtype}.onnx"
        path.write_bytes(self.serialized())
        return path

    @property
    def feed(self) -> Feed:
        return {"x": np.arange(10, 90, 10, dtype=self.dtype).reshape(1, 8)}

    def is_right(self, outputs: list[Array]) -> bool:
        """To within one step of an integer."""
        answer, right = np.asarray(outputs[0], float), 2.0 * self.feed["x"]
        return answer.shape == right.shape and bool(np.all(np.abs(answer - right) <= 1))


# For the chips that have no float arithmetic.
EIGHT_BIT = Tiny(
    "uint8",
    """tiny (uint8[1, 8] x) => (uint8[1, 8] y) <float scale = {0.1}, uint8 zero = {0}> {
        [dequantize] real = DequantizeLinear(x, scale, zero)
        [add] sum = Add(real, real)
        [quantize] y = QuantizeLinear(sum, scale, zero)
    }""",
)
FLOAT = Tiny("float32", "tiny (float[1, 8] x) => (float[1, 8] y) { [add] y = Add(x, x) }")
