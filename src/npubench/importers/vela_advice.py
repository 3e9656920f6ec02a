"""Why Vela left operators to the CPU, and what to do about it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from npubench.store.results import Reading

_QUANTIZE = (
    "An Ethos-U computes only in integers, so quantize the model to int8, with integer inputs "
    "and outputs"
)
_INTEGER_EDGES = "Export the model with integer inputs and outputs."
_EDGES = frozenset(("QUANTIZE", "DEQUANTIZE"))
# Vela 5 names the type. Its older compiler first misses the scales that a float tensor lacks.
_FLOAT = re.compile(r"data ?type:? float\d+|must have quantization parameters", re.IGNORECASE)


def computes_in_floats(op_type: str, reason: str) -> bool:
    """A quantized model's conversions have a float side too, and need another cure."""
    return op_type.upper() not in _EDGES and bool(_FLOAT.search(reason))


def advised(reading: Reading, refused: Sequence[tuple[str, str]]) -> Reading:
    """`refused` has the type of each operator on the CPU, and Vela's reason or nothing."""
    explained = [(op_type, reason) for op_type, reason in refused if reason]
    inner = [(op_type, reason) for op_type, reason in explained if op_type.upper() not in _EDGES]
    types = {op_type.upper() for op_type, _ in refused}
    cause, cure = "", ""
    if floats := [op_type for op_type, reason in inner if computes_in_floats(op_type, reason)]:
        cause, cure = f"Vela refused {floats[0]} because it computes in floats.", f"{_QUANTIZE}."
    elif inner:
        cause = f"Vela refused {inner[0][0]}: {inner[0][1].rstrip('.')}."
    elif types and types <= _EDGES:
        cause, cure = "The CPU converts between floats and integers.", _INTEGER_EDGES
    elif reading.device_ops == 0:
        cause = "This file doesn't say why, but the usual cause is a float model."
        cure = f"{_QUANTIZE}. If it is quantized already, see the warnings that Vela prints."
    if reading.device_ops == 0:
        cause = f"Vela left the whole model to the CPU. {cause}"
    return replace(reading, fallback_cause=cause, fallback_cure=cure)
