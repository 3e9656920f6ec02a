"""Arm Vela's two CSVs, alone or with the text of their run. They hold estimates, never times."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TextIO

from npubench.errors import InputError
from npubench.finding import Finding
from npubench.importers import times, vela_console
from npubench.importers.kinds import work_kind
from npubench.importers.text import csv_rows, table_lines, to_number
from npubench.importers.vela_advice import advised
from npubench.importers.vela_console import waiting_share
from npubench.store.records import MemoryArea, Operator, OperatorCost
from npubench.store.results import Reading

_TYPES = {"QUANTIZE": "QuantizeLinear", "DEQUANTIZE": "DequantizeLinear", "CAST": "Cast"}
_LISTED = re.compile(r"^ +([CN]PU): (\S+) = (.*) \(outputs .*\)$", re.MULTILINE)
_REFUSED = re.compile(r"operator: .*, ofm: '(.*)'\s+Reason: (.*)")
_AREAS = {
    "sram": "SRAM",
    "dram": "DRAM",
    "on_chip_flash": "On-chip flash",
    "off_chip_flash": "Off-chip flash",
}
_HIDES_THE_CPU = (
    "The summary doesn't say whether operators were left to the CPU, whose time it would leave "
    "out. Vela's console text does."
)


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """All that one run of Vela 5 says. Its cycles leave out any operator on the CPU."""

    operators: tuple[Operator, ...]
    layers: tuple[OperatorCost, ...]
    layers_csv: str
    memory: tuple[MemoryArea, ...]
    clock_hz: float
    cycles: int
    macs: int
    weights_bytes: int


def read_compiled(console: str, summary: str, layers: str) -> Compiled:
    rows, _ = csv_rows(summary.splitlines(), "accelerator_configuration")
    clock_hz, cycles = _total(rows, "core_clock"), _total(rows, "cycles_total")
    costs = (
        replace(cost, macs=_total([row], "mac count"), estimate_ms=1000 * cost.cost / clock_hz)
        for position, row in enumerate(csv_rows(layers.splitlines(), "nng operator")[0], 1)
        if not (cost := _layer(row, position)).on_cpu
    )
    return Compiled(
        operators=tuple(_operators(console)),
        layers=tuple(costs),
        layers_csv=layers,
        memory=tuple(_areas(rows[-1], cycles / clock_hz)),
        clock_hz=clock_hz,
        cycles=cycles,
        macs=_total(rows, "nn_macs"),
        weights_bytes=_total(rows, "total_npu_encoded_weights"),
    )


def read_summary(file: TextIO) -> Reading:
    rows, _ = csv_rows(table_lines(file), "accelerator_configuration")
    if not rows:
        raise InputError("the Vela summary is cut off before the end of its row. Copy it again.")
    if len(rows) == 1:
        return _summary(rows[0])
    # Someone has joined the summaries of several compiles.
    readings = [
        replace(_summary(row), name=row.get("network") or f"network {position}")
        for position, row in enumerate(rows, 1)
        if row["accelerator_configuration"].lower() != "accelerator_configuration"
    ]
    return times.joined(readings)


def _summary(row: dict[str, str]) -> Reading:
    seconds = _amount(row.get("inference_time", ""), "inference_time")
    reading = Reading(
        format="vela_summary",
        evidence="compiled",
        estimate_ms=1000 * seconds if times.is_positive(1000 * seconds) else None,
        estimate_for=row["accelerator_configuration"],
        accelerator="NPU",
        # Vela gives no time to a model that it leaves wholly to the CPU.
        device_ops=None if seconds else 0,
        macs=_total([row], "nn_macs") or None,
        waiting_share=waiting_share(_total([row], "cycles_npu"), _total([row], "cycles_total")),
        notes=(_HIDES_THE_CPU,) if seconds else (),
    )
    return advised(reading, [])


def read_layers(file: TextIO) -> Reading:
    whole, cut_off = csv_rows(table_lines(file), "nng operator")
    if not whole:
        raise InputError("the Vela layer table is cut off before its first row ends, or has none.")
    costs = [_layer(row, position) for position, row in enumerate(whole, 1)]
    on_npu = tuple(cost for cost in costs if not cost.on_cpu)
    notes = []
    if on_npu:
        notes.append(
            "The shares are of estimated cycles, in which operators on the CPU count for nothing."
        )
    if cut_off:
        notes.append("The file is cut off; its unfinished row is left out.")
    reading = Reading(
        format="vela_layers",
        evidence="compiled",
        accelerator="NPU",
        device_ops=len(on_npu),
        # Older tables list the NPU's operators only.
        cpu_ops=len(costs) - len(on_npu) if "target" in whole[0] else None,
        macs=_total(whole, "mac count") or None,
        waiting_share=waiting_share(_total(whole, "npu"), _total(whole, "op cycles")),
        operators=on_npu,
        notes=tuple(notes),
    )
    return advised(reading, [(cost.op_type, "") for cost in costs if cost.on_cpu])


def _operators(console: str) -> Iterator[Operator]:
    """The counts decide, since a line break in a name would hide its entry in the lists."""
    counted = vela_console.read(io.StringIO(console, newline=None))
    listed = _LISTED.findall(console)
    reasons = {name: reason.strip().rstrip(".") for name, reason in _REFUSED.findall(console)}
    for side, count in (("CPU", counted.cpu_ops), ("NPU", counted.device_ops)):
        named = [(op_type, name) for where, op_type, name in listed if where == side]
        for op_type, name in named + [("?", "?")] * ((count or 0) - len(named)):
            said = Finding.of("runtime_says", said=reasons[name]) if name in reasons else None
            refusal = (said or Finding.of("no_reason", tool="Vela")) if side == "CPU" else None
            yield Operator(name=name, op_type=op_type, on_cpu=side == "CPU", refusal=refusal)


def _layer(row: dict[str, str], position: int) -> OperatorCost:
    source = row.get("original operator") or row.get("tflite_operator") or "?"
    return OperatorCost(
        name=row.get("name") or f"unnamed {source} {position}",
        op_type=source,
        kind=work_kind(_TYPES.get(source.upper(), source)),
        cost=_amount(row.get("op cycles", ""), f"Op Cycles of {source}", whole=True),
        on_cpu=row.get("target", "").upper() == "CPU",
    )


def _areas(row: dict[str, str], seconds: float) -> Iterator[MemoryArea]:
    for key, name in _AREAS.items():
        used = round(1024 * float(row[f"{key}_memory_used"]))
        moved = float(row[f"{key}_total_bytes"])
        # Biases and lookup tables are read too, and show only in the total.
        written = sum(float(row[f"{key}_{kind}_write_bytes"]) for kind in ("feature_map", "weight"))
        if used or moved:
            yield MemoryArea(
                name=name,
                used_bytes=used,
                read_bytes=round(moved - written),
                write_bytes=round(written),
                gb_per_s=moved / seconds / 1e9 if seconds else None,
            )


def _amount(text: str, what: str, *, whole: bool = False) -> float:
    value = to_number(text, what, whole=whole)
    if value < 0:
        raise InputError(f"{what} is '{text}', which is invalid. Use the tool's own file.")
    return value


def _total(rows: list[dict[str, str]], column: str) -> int:
    """Vela leaves `nan` or nothing where it has no number."""
    cells = (row.get(column, "") for row in rows)
    known = (cell for cell in cells if cell.lower() not in ("", "nan"))
    return round(sum(_amount(cell, column, whole=True) for cell in known))
