"""How a TFLite tensor stands for real numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from npubench.models.runtime import Array


@dataclass(frozen=True)
class Encoding:
    dtype: str
    # 0 for floats.
    scale: float = 0.0
    zero: int = 0
    # Negative values are cut off, although the type could hold them.
    rectified: bool = False

    @property
    def is_float(self) -> bool:
        return not self.scale

    @property
    def low(self) -> float:
        if self.rectified:
            return 0.0
        return -math.inf if self.is_float else (np.iinfo(self.dtype).min - self.zero) * self.scale

    @property
    def high(self) -> float:
        return math.inf if self.is_float else (np.iinfo(self.dtype).max - self.zero) * self.scale

    @property
    def reach(self) -> float:
        return max(-self.low, self.high)

    def encode(self, values: Array) -> Array:
        if self.is_float:
            return np.asarray(values, self.dtype)
        limits = np.iinfo(self.dtype)
        steps = np.rint(values / np.float32(self.scale)) + self.zero
        return np.asarray(np.clip(steps, limits.min, limits.max), self.dtype)

    def decode(self, stored: Array) -> Array:
        if self.is_float:
            return stored
        return np.asarray((stored.astype(np.float32) - self.zero) * np.float32(self.scale))

    def spanning(self, low: float, high: float) -> "Encoding":
        """The finest encoding of this type that holds a range."""
        if self.is_float:
            return FLOAT
        low, high = min(low, 0.0), max(high, 0.0)
        if self.dtype == "int16":
            return Encoding("int16", max(-low, high) / 32767 or 1.0)
        scale = (high - low) / 255 or 1.0
        return Encoding("int8", scale, round(-128 - low / scale))

    def widened(self) -> "Encoding":
        """The same range in 16 bits, which TFLite allows no zero point."""
        if self.is_float or self.dtype == "int16":
            return self
        return Encoding("int16", self.reach / 32767, rectified=self.low == 0)

    def signed(self) -> "Encoding":
        """An ONNX encoding as TFLite's kernels take it."""
        zero = self.zero - {"uint8": 128, "uint16": 32768}.get(self.dtype, 0)
        if self.dtype in ("int8", "uint8"):
            return Encoding("int8", self.scale, zero)
        if zero == 0:
            return Encoding("int16", self.scale)
        # The quantizer drops a ReLU where the range starts at zero, so it must be put back.
        return Encoding("int16", self.reach / 32767, rectified=self.low == 0)

    def same_steps(self, other: "Encoding") -> bool:
        return replace(self, rectified=other.rectified) == other


FLOAT = Encoding("float32")
