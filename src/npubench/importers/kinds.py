"""Whether an operator computes, converts between number formats, or moves inputs and outputs."""

from npubench.store.records import WorkKind

_CONVERSIONS = frozenset(
    (
        *("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Cast"),
        *("Quantize", "Dequantize", "Convert"),
    )
)
_TRANSFERS = frozenset(("Input", "Output", "MemcpyFromHost", "MemcpyToHost"))


def work_kind(op_type: str) -> WorkKind:
    if op_type in _CONVERSIONS:
        return "conversion"
    return "io" if op_type in _TRANSFERS else "compute"
