"""What `npubench explain` prints."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npubench.analysis import facts
from npubench.analysis.findings import Finding, findings, shares
from npubench.analysis.words import number
from npubench.importers.formats import read_file
from npubench.report.plain import grid, paragraphs, ranked
from npubench.store.records import placement_line
from npubench.store.results import Reading

_NUMBERS = ("runs", "latency_ms", "estimate_ms", "estimate_for", "accelerator")
_COUNTS = ("device_ops", "cpu_ops", "partitions", "macs")
_MOST_OPERATORS = 10
_SOURCES = {
    "imported": "imported: another tool's numbers, not measured by npubench",
    "emulated": "emulated: not a real chip",
    "compiled": "compiled: a compiler's estimates, not measurements",
}


def explanation(file: Path, *, as_json: bool) -> str:
    reading = read_file(file)
    found = findings(facts.of_reading(reading))
    return json.dumps(_as_json(reading, found), indent=2) if as_json else _as_text(reading, found)


def _numbers(reading: Reading) -> dict[str, Any]:
    return {name: getattr(reading, name) for name in (*_NUMBERS, *_COUNTS)}


def _operators(reading: Reading) -> list[dict[str, Any]]:
    total = sum(cost.cost for cost in reading.operators)
    return [
        {"name": cost.name, "op_type": cost.op_type, "kind": cost.kind, "share": cost.cost / total}
        for cost in sorted(reading.operators, key=lambda cost: -cost.cost)
        if total
    ]


def _as_json(reading: Reading, found: list[Finding]) -> dict[str, Any]:
    return {
        "format": reading.format,
        "evidence": reading.evidence,
        **_numbers(reading),
        "shares": shares(reading.operators),
        "findings": [asdict(finding) for finding in found],
        "operators": _operators(reading),
        "parts": [{"name": part.name, **_numbers(part)} for part in reading.parts],
        "notes": reading.notes,
    }


def _placement(reading: Reading) -> str:
    place = reading.accelerator or "accelerator"
    if reading.device_ops is None:
        return ""
    if reading.cpu_ops is None:
        return f"{place} operators = {reading.device_ops}; the file doesn't count the CPU's"
    return placement_line(place, reading.device_ops, reading.cpu_ops)


def _as_text(reading: Reading, found: list[Finding]) -> str:
    split = shares(reading.operators) or {}
    chip = f" for {reading.estimate_for}" if reading.estimate_for else ""
    overview = {
        "Format": reading.format,
        "Evidence": _SOURCES[reading.evidence],
        "Runs": f"{reading.runs:,}" if reading.runs else "",
        "Time": reading.latency_ms and f"{number(reading.latency_ms)} ms",
        "Estimate": reading.estimate_ms and f"{number(reading.estimate_ms)} ms{chip}",
        "MACs": f"{reading.macs:,}" if reading.macs else "",
        "Placement": _placement(reading),
        "Shares": ", ".join(f"{kind} {share:.1%}" for kind, share in split.items()),
    }
    operators = [(o["name"], o["kind"], f"{o['share']:.1%}") for o in _operators(reading)]
    parts = [(p.name, _placement(p) or f"{number(p.latency_ms)} ms") for p in reading.parts]
    blocks = [
        paragraphs(f"{name:<11}{value}" for name, value in overview.items() if value),
        operators and grid(("Operator", "Kind", "Share"), operators[:_MOST_OPERATORS], right=(2,)),
        parts and grid(("In the log", ""), parts),
        ranked(found),
        paragraphs(reading.notes),
    ]
    return "\n\n".join(str(block) for block in blocks if block)
