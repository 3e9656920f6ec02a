"""Arm Vela's summary CSV, per-layer CSV and console text. All hold estimates, never times."""

import re
from collections.abc import Iterable

from npubench.errors import InputError
from npubench.profiles.kinds import work_kind
from npubench.profiles.text import csv_rows, to_number
from npubench.records import OperatorCost, Reading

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
    "ms": r"Batch Inference time\s+([\d.]+) ms",
}
_TYPES = {"QUANTIZE": "QuantizeLinear", "DEQUANTIZE": "DequantizeLinear", "CAST": "Cast"}


def read_summary(lines: Iterable[str]) -> Reading:
    row = next(csv_rows(lines, "accelerator_configuration"), {"": "cut"})
    if row[""] == "cut":
        raise InputError("the Vela summary is cut off before the end of its row. Copy it again.")
    seconds, macs = to_number(row.get("inference_time")), to_number(row.get("nn_macs"))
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
        estimate_for=row["accelerator_configuration"],
        accelerator="NPU",
        device_ops=None if seconds else 0,
        macs=int(macs) if macs else None,
        waiting_share=_waiting(
            to_number(row.get("cycles_npu")), to_number(row.get("cycles_total"))
        ),
        notes=(note,),
    )


def read_layers(lines: Iterable[str]) -> Reading:
    rows = list(csv_rows(lines, "op cycles"))
    whole = [row for row in rows if row[""] == "whole"]
    if not whole:
        raise InputError("the Vela layer table is cut off before its first row ends, or has none.")
    costs = []
    for row in whole:
        source = row.get("original operator") or row.get("tflite_operator") or "?"
        costs.append(
            OperatorCost(
                name=row.get("name", source),
                op_type=source,
                kind=work_kind(_TYPES.get(source.upper(), source)),
                cost=to_number(row["op cycles"]) or 0,
                on_cpu=row.get("target", "").upper() == "CPU",
            )
        )
    on_cpu = sum(cost.on_cpu for cost in costs)
    notes = ["The shares are of estimated cycles, in which operators on the CPU count for nothing."]
    notes += ["The file is cut off; its unfinished row is left out."] * (len(whole) < len(rows))

    def total(column: str) -> float:
        return sum(to_number(row.get(column)) or 0 for row in whole)

    return Reading(
        format="vela_layers",
        evidence="compiled",
        accelerator="NPU",
        device_ops=len(costs) - on_cpu,
        # Older tables list the NPU's operators only.
        cpu_ops=on_cpu if "target" in whole[0] else None,
        macs=int(total("mac count")) or None,
        waiting_share=_waiting(total("npu"), total("op cycles")),
        operators=tuple(cost for cost in costs if not cost.on_cpu),
        notes=tuple(notes),
    )


def read_console(lines: Iterable[str]) -> Reading:
    found: dict[str, str] = {}
    networks = 0
    for line in lines:
        if "Network summary for" in line:
            networks += 1
            found = found if networks == 1 else {}
        found |= {k: match[1] for k, form in _CONSOLE.items() if (match := re.search(form, line))}
    if "fallen" in found:
        found |= {"cpu": found["fallen"], "npu": str(int(found["all"]) - int(found["fallen"]))}
    if not {"cpu", "npu"} <= found.keys():
        raise InputError("Vela's text is cut off before its operator counts. Copy all of it.")
    cpu_ops, estimate = int(found["cpu"]), to_number(found.get("ms"))
    notes = [_UNCOUNTED] if cpu_ops else []
    notes += ["The text has no estimate; pass Vela --verbose-cycle-estimate."] * (estimate is None)
    notes += ["The text holds several networks; only the last is read."] * (networks > 1)
    return Reading(
        format="vela_console",
        evidence="compiled",
        estimate_ms=None if cpu_ops else estimate or None,
        estimate_for=found.get("chip"),
        accelerator="NPU",
        device_ops=int(found["npu"]),
        cpu_ops=cpu_ops,
        macs=int(found.get("macs", 0)) or None,
        waiting_share=_waiting(to_number(found.get("compute")), to_number(found.get("cycles"))),
        notes=tuple(notes),
    )


def _waiting(computing: float | None, total: float | None) -> float | None:
    return max(1 - computing / total, 0) if computing and total else None
