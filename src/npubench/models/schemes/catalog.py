"""The schemes by name. Planning reads this table, so it imports no graph code."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scheme:
    summary: str
    # What the products are meant to be computed in; None leaves it to the model.
    precision: str | None
    # `module:function` in this package, and its settings. None runs the workload unchanged.
    function: str | None = None
    settings: Mapping[str, str | bool] = field(default_factory=dict)
    needs_weights: bool = False

    @property
    def quantizes(self) -> bool:
        return self.needs_weights or "int" in (self.precision or "")


def _qdq(activations: str, weights: str, **more: bool) -> tuple[str, dict[str, str | bool]]:
    return "static:quantize", {"activations": activations, "weights": weights, **more}


SCHEMES = {
    "as_is": Scheme("The model as it is", None),
    "fp32": Scheme("32-bit floats", "fp32"),
    "fp16": Scheme("16-bit floats, also at the inputs and outputs", "fp16", "half:convert"),
    "u8": Scheme("Unsigned 8 bits, float inputs and outputs", "int8", *_qdq("QUInt8", "QUInt8")),
    "u8_io": Scheme(
        "Unsigned 8 bits, also at the inputs and outputs",
        "int8",
        *_qdq("QUInt8", "QUInt8", integer_io=True),
    ),
    "u8s7_io": Scheme(
        "As u8_io, but with signed 7-bit weights, whose faster x86 kernels can't saturate",
        "int8",
        *_qdq("QUInt8", "QInt8", integer_io=True, seven_bits=True),
    ),
    "s8": Scheme("Signed 8 bits, float inputs and outputs", "int8", *_qdq("QInt8", "QInt8")),
    "u8_per_channel": Scheme(
        "Unsigned 8-bit activations, signed 8-bit weights with a scale per channel",
        "int8",
        *_qdq("QUInt8", "QInt8", per_channel=True),
        needs_weights=True,
    ),
    "a16w8": Scheme("16-bit activations, 8-bit weights", "int16xint8", *_qdq("QUInt16", "QUInt8")),
    "a16w16": Scheme("16-bit activations and weights", "int16", *_qdq("QUInt16", "QInt16")),
    "a16w4": Scheme(
        "16-bit activations, 4-bit weights with a scale per channel",
        "int16xint4",
        *_qdq("QUInt16", "QInt4", per_channel=True),
        needs_weights=True,
    ),
    "w4": Scheme(
        "4-bit MatMul weights in blocks of 32, float activations",
        None,
        "weights_only:four_bits",
        needs_weights=True,
    ),
    "dynamic": Scheme(
        "8-bit weights, activations quantized at run time",
        "int8",
        "weights_only:dynamic",
        needs_weights=True,
    ),
}
