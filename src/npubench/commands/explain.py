"""What `npubench explain` prints."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from npubench.analysis.findings import shares
from npubench.analysis.imported_findings import findings_of
from npubench.analysis.llm import standing
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import counted, number, placement, times
from npubench.importers.formats import read_file
from npubench.report.plain import grid, paragraphs, ranked
from npubench.store.results import Reading, TokenRate

_NUMBERS = ("runs", "threads", "latency_ms", "first_token_ms", "estimate_ms", "estimate_for")
_COUNTS = ("accelerator", "device_ops", "cpu_ops", "partitions", "macs")
_MOST_OPERATORS = 10
_SOURCES = {
    "imported": "imported: another tool's numbers, not measured by npubench",
    "emulated": "emulated: not a real chip",
    "compiled": "compiled: a compiler's estimates, not measurements",
}


def explanation(file: Path, *, as_json: bool) -> str:
    reading = read_file(file)
    return json.dumps(_as_json(reading), indent=2) if as_json else _as_text(reading)


def _operators(reading: Reading) -> list[dict[str, Any]]:
    total = sum(cost.cost for cost in reading.operators) / (1 - reading.unlisted_share)
    return [
        {"name": cost.name, "op_type": cost.op_type, "kind": cost.kind, "share": cost.cost / total}
        for cost in sorted(reading.operators, key=lambda cost: -cost.cost)
        if total
    ]


def _as_json(reading: Reading) -> dict[str, Any]:
    return {
        "format": reading.format,
        "evidence": reading.evidence,
        **{name: getattr(reading, name) for name in (*_NUMBERS, *_COUNTS)},
        "device": reading.device or None,
        "shares": shares(reading.operators),
        "unlisted_share": reading.unlisted_share if reading.operators else None,
        "unit_use": reading.unit_use or None,
        "memory_bytes": reading.memory_bytes or None,
        "findings": [wording.row(finding) for finding in findings_of(reading)],
        "operators": _operators(reading),
        "parts": [{"name": part.name, **_as_json(part)} for part in reading.parts],
        "notes": reading.notes,
        "rates": [_rate_as_json(reading, rate) for rate in reading.rates],
    }


def _rate_as_json(reading: Reading, rate: TokenRate) -> dict[str, Any]:
    pairs = (pair for pair in standing.comparisons(reading) if pair.rate is rate)
    return asdict(rate) | {"published": [asdict(p.theirs) | {"ratio": p.ratio} for p in pairs]}


def _rates(reading: Reading) -> Iterator[str]:
    """A language model's rates, each with how it stands against the published ones."""
    if not reading.rates:
        return
    pairs = standing.comparisons(reading)
    places = list(dict.fromkeys(pair.theirs.place for pair in pairs))
    cells = {
        (pair.rate, pair.theirs.place): f"{number(pair.their_tokens_per_s)} ({times(pair.ratio)}x)"
        for pair in pairs
    }
    rows = [
        [rate.phase, f"{rate.tokens:,}", f"{rate.depth:,}", number(rate.tokens_per_s)]
        + [cells.get((rate, place), "-") for place in places]
        for rate in reading.rates
    ]
    header = ("Phase", "Tokens", "After", "Tokens/s", *places)
    yield grid(header, rows, right=range(1, len(header)))
    yield paragraphs(standing.of_set_up(reading))


def _placement(reading: Reading) -> str:
    place, on_device, on_cpu = reading.accelerator, reading.device_ops, reading.cpu_ops
    if reading.device:
        return ""
    place = place or "accelerator"
    if on_device is not None and on_cpu is not None:
        return placement(place, on_device, on_cpu)
    if on_device == 0:
        return f"{place} operators = 0"
    if on_device is not None:
        return f"{place} operators = {on_device}; the file doesn't count the CPU's"
    if on_cpu:
        pieces = counted(reading.partitions, "partition") if reading.partitions else "partitions"
        return f"CPU operators = {on_cpu}; the rest are compiled into {pieces} ({place})"
    if reading.partly_on_cpu:
        pieces = f", in {counted(reading.partitions, 'piece')}" if reading.partitions else ""
        return f"partly on the delegate ({place}){pieces}"
    return f"wholly on the delegate ({place})" if on_cpu == 0 else ""


def _overview(reading: Reading) -> dict[str, str]:
    split = [f"{kind} {share:.1%}" for kind, share in (shares(reading.operators) or {}).items()]
    if split and reading.unlisted_share:
        split = [f"the file lists operators for only {1 - reading.unlisted_share:.1%} of the run"]
    chip = f" for {reading.estimate_for}" if reading.estimate_for else ""
    first, parameters = reading.first_token_ms, reading.parameters
    memory = (
        f"{name.split('_')[0].upper()} {name.split('_')[1]} {number(size / 1e6)} MB"
        for name, size in reading.memory_bytes.items()
    )
    return {
        "Name": reading.name,
        "Runs": f"{reading.runs:,}" if reading.runs else "",
        "Threads": str(reading.threads or ""),
        "Time": f"{number(reading.latency_ms)} ms" if reading.latency_ms else "",
        "Wait": f"{number(first)} ms to the first token" if first else "",
        "Estimate": f"{number(reading.estimate_ms)} ms{chip}" if reading.estimate_ms else "",
        "MACs": f"{reading.macs:,}" if reading.macs else "",
        "Model": f"{number(parameters / 1e9)} billion parameters" if parameters else "",
        "Unit": reading.device,
        "Placement": _placement(reading),
        "Shares": ", ".join(split),
        "Unit use": ", ".join(f"{unit} {use:.1%}" for unit, use in reading.unit_use.items()),
        "Memory": ", ".join(memory),
    }


def _parts_table(reading: Reading) -> str:
    """The columns in which the parts say more than the overview does."""
    whole, parts = _overview(reading), [_overview(part) for part in reading.parts]
    columns = [
        column
        for column in ("Time", "Estimate", "Runs", "Threads", "Unit", "Placement")
        if any(part[column] not in ("", whole[column]) for part in parts)
    ]
    rows = [[part["Name"], *(part[column] or "-" for column in columns)] for part in parts]
    # Parts with rates are shown in full.
    is_brief = columns and not any(part.rates for part in reading.parts)
    return grid(("In the file", *columns), rows) if is_brief else ""


def _has_details(part: Reading) -> bool:
    """Whether it says more than its row in the table of parts."""
    return bool(part.operators or part.parts or part.rates or (part.device and part.fallback_cause))


def _blocks(reading: Reading, heading: dict[str, str]) -> Iterator[str]:
    lines = {**heading, **_overview(reading)}
    yield paragraphs(f"{name:<11}{value}" for name, value in lines.items() if value)
    if operators := [(o["name"], o["kind"], f"{o['share']:.1%}") for o in _operators(reading)]:
        yield grid(("Operator", "Kind", "Share"), operators[:_MOST_OPERATORS], right=(2,))
    yield from _rates(reading)
    yield _parts_table(reading)
    yield ranked(findings_of(reading))
    detailed = [part for part in reading.parts if _has_details(part)]
    brief = (note for part in reading.parts if part not in detailed for note in part.notes)
    yield paragraphs([*dict.fromkeys(brief), *reading.notes])
    for part in detailed:
        yield from _blocks(part, {})


def _as_text(reading: Reading) -> str:
    heading = {"Format": reading.format, "Evidence": _SOURCES[reading.evidence]}
    background = paragraphs(standing.background(reading.parts or [reading]))
    return "\n\n".join(filter(None, [*_blocks(reading, heading), background]))
