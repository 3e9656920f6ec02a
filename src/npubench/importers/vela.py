"""Arm Vela's summary CSV, per-layer CSV and console text. All hold estimates, never times."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers.kinds import work_kind
from npubench.importers.text import csv_rows, lines_with, table_lines, to_number
from npubench.store.records import MemoryArea, Operator, OperatorCost
from npubench.store.results import Reading

_UNCOUNTED = "Vela gives operators on the CPU no cycles, so the estimate is withheld."
_CONSOLE = {
    "chip": r"Accelerator configuration\s+(\S+)",
    "cpu": r"CPU operators = (\d+) \(",
    "npu": r"NPU operators = (\d+) \(",
    "fallen": r"(\d+)/\d+ \(.*\) operations falling back",
    "all": r"\d+/(\d+) \(.*\) operations falling back",
    "macs": r"Neural network macs\s+(\d+) MACs",
    "compute": r"NPU cycles\s+(\d+) cycles",
    "cycles": r"Total cycles\s+(\d+) cycles",
    "ms": r"Batch Inference time\s+(\d+\.\d+) ms",
    "rate": r"Batch Inference time.* (\d+\.\d+) inferences/s \(batch size 1\)",
}
_CONSOLE_WORDS = (
    "Network summary for",
    "Accelerator configuration",
    " operators = ",
    " operations falling back",
    " MACs",
    " cycles",
    "Batch Inference time",
)
_TYPES = {"QUANTIZE": "QuantizeLinear", "DEQUANTIZE": "DequantizeLinear", "CAST": "Cast"}
_LISTED = re.compile(r"^ +([CN]PU): (\S+) = (.*) \(outputs .*\)$", re.MULTILINE)
_REFUSED = re.compile(r"operator: .*, ofm: '(.*)'\s+Reason: (.*)")
_AREAS = {
    "sram": "SRAM",
    "dram": "DRAM",
    "on_chip_flash": "On-chip flash",
    "off_chip_flash": "Off-chip flash",
}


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
        for row in csv_rows(layers.splitlines(), "nng operator")[0]
        if not (cost := _layer(row)).on_cpu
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
    seconds = to_number(rows[-1].get("inference_time", ""), "inference_time")
    note = (
        "The summary doesn't say whether operators were left to the CPU, whose time it would "
        "leave out. Vela's console text does."
        if seconds
        else "Vela gives this model no time, which means that it left all of it to the CPU."
    )
    return Reading(
        format="vela_summary",
        evidence="compiled",
        estimate_ms=1000 * seconds if seconds else None,
        estimate_for=rows[-1]["accelerator_configuration"],
        accelerator="NPU",
        device_ops=None if seconds else 0,
        macs=_total(rows[-1:], "nn_macs") or None,
        waiting_share=_waiting(_total(rows[-1:], "cycles_npu"), _total(rows[-1:], "cycles_total")),
        notes=(note,),
    )


def read_layers(file: TextIO) -> Reading:
    whole, cut_off = csv_rows(table_lines(file), "nng operator")
    if not whole:
        raise InputError("the Vela layer table is cut off before its first row ends, or has none.")
    costs = list(map(_layer, whole))
    on_cpu = sum(cost.on_cpu for cost in costs)
    notes = ["The shares are of estimated cycles, in which operators on the CPU count for nothing."]
    if cut_off:
        notes.append("The file is cut off; its unfinished row is left out.")
    return Reading(
        format="vela_layers",
        evidence="compiled",
        accelerator="NPU",
        device_ops=len(costs) - on_cpu,
        # Older tables list the NPU's operators only.
        cpu_ops=on_cpu if "target" in whole[0] else None,
        macs=_total(whole, "mac count") or None,
        waiting_share=_waiting(_total(whole, "npu"), _total(whole, "op cycles")),
        operators=tuple(cost for cost in costs if not cost.on_cpu),
        notes=tuple(notes),
    )


def read_console(file: TextIO) -> Reading:
    found: dict[str, str] = {}
    networks = 0
    for line in lines_with(file, *_CONSOLE_WORDS):
        if "Network summary for" in line:
            networks += 1
            found = found if networks == 1 else {}
        found |= {k: match[1] for k, form in _CONSOLE.items() if (match := re.search(form, line))}
    if "fallen" in found:
        found |= {"cpu": found["fallen"], "npu": str(int(found["all"]) - int(found["fallen"]))}
    if not {"cpu", "npu"} <= found.keys():
        raise InputError("Vela's text is cut off before its operator counts. Copy all of it.")
    cpu_ops, estimate = int(found["cpu"]), float(found.get("ms", 0))
    # The time has two decimals, so for a quick model the rate is more precise.
    if estimate < 1 and float(found.get("rate", 0)):
        estimate = 1000 / float(found["rate"])
    notes = [_UNCOUNTED] if cpu_ops else []
    if "ms" not in found:
        notes.append("The text has no estimate; pass Vela --verbose-cycle-estimate.")
    if networks > 1:
        notes.append("The text holds several networks; only the last is read.")
    return Reading(
        format="vela_console",
        evidence="compiled",
        estimate_ms=None if cpu_ops else estimate or None,
        estimate_for=found.get("chip"),
        accelerator="NPU",
        device_ops=int(found["npu"]),
        cpu_ops=cpu_ops,
        macs=int(found.get("macs", 0)) or None,
        waiting_share=_waiting(int(found.get("compute", 0)), int(found.get("cycles", 0))),
        notes=tuple(notes),
    )


def _operators(console: str) -> Iterator[Operator]:
    """The counts decide, since a line break in a name would hide its entry in the lists."""
    counted, listed = read_console(io.StringIO(console, newline=None)), _LISTED.findall(console)
    reasons = {name: reason.strip().rstrip(".") for name, reason in _REFUSED.findall(console)}
    for side, count in (("CPU", counted.cpu_ops), ("NPU", counted.device_ops)):
        named = [(op_type, name) for where, op_type, name in listed if where == side]
        for op_type, name in named + [("?", "?")] * ((count or 0) - len(named)):
            reason = reasons.get(name, "Vela gave no reason") if side == "CPU" else ""
            yield Operator(name=name, op_type=op_type, on_cpu=side == "CPU", reason=reason)


def _layer(row: dict[str, str]) -> OperatorCost:
    source = row.get("original operator") or row.get("tflite_operator") or "?"
    return OperatorCost(
        name=row.get("name", source),
        op_type=source,
        kind=work_kind(_TYPES.get(source.upper(), source)),
        cost=to_number(row.get("op cycles", ""), f"Op Cycles of {source}", whole=True),
        on_cpu=row.get("target", "").upper() == "CPU",
    )


def _areas(row: dict[str, str], seconds: float) -> Iterator[MemoryArea]:
    for key, name in _AREAS.items():
        used, moved = (
            round(1024 * float(row[f"{key}_memory_used"])),
            float(row[f"{key}_total_bytes"]),
        )
        # Biases and lookup tables are read too, and show only in the total.
        written = sum(float(row[f"{key}_{part}_write_bytes"]) for part in ("feature_map", "weight"))
        if used or moved:
            yield MemoryArea(
                name=name,
                used_bytes=used,
                read_bytes=round(moved - written),
                write_bytes=round(written),
                gb_per_s=moved / seconds / 1e9 if seconds else None,
            )


def _total(rows: list[dict[str, str]], column: str) -> int:
    """Vela leaves `nan` or nothing where it has no number."""
    cells = (row.get(column, "") for row in rows)
    known = (cell for cell in cells if cell.lower() not in ("", "nan"))
    return round(sum(to_number(cell, column, whole=True) for cell in known))


def _waiting(computing: int, total: int) -> float | None:
    return max(1 - computing / total, 0) if computing and total else None
