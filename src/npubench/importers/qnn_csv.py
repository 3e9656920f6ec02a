"""QNN's profile CSV, as ONNX Runtime writes it and as qnn-profile-viewer does.

It only looks like a CSV: names are not quoted, so a row is split at its first six separators. Every
compile and every run is appended to one file, and `QNN (execute) time` closes a run.
"""

import csv
import re
import statistics
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TextIO

from npubench.errors import InputError
from npubench.importers.kinds import work_kind
from npubench.importers.text import delimiter_of, table_lines, to_number
from npubench.store.records import OperatorCost
from npubench.store.results import Reading

_NODE = re.compile(r"(.*?)[: ]OpId_\d+ \(cycles\)", re.DOTALL)
_END_OF_RUN, _ON_ACCELERATOR = "QNN (execute) time", "Accelerator (execute) time"
_ESTIMATES = {
    "Simulated (Accelerator exec time us)": "estimate_us",
    "Simulated (Accelerator exec time us (lower estimate))": "estimate_lo_us",
    "Simulated (Accelerator exec time us (upper estimate))": "estimate_hi_us",
    "Missing Ops (Number of Ops with no Costs associated)": "missing_ops",
}
# The file has only names, which by convention end in the operator's type.
_TYPES = {
    "DequantizeLinear": re.compile(r"dequant(ize(linear)?)?$", re.IGNORECASE),
    "QuantizeLinear": re.compile(r"quantize(linear)?$", re.IGNORECASE),
    "Convert": re.compile(r"(^|[_/])convert$", re.IGNORECASE),
    "Cast": re.compile(r"(^|[_/])cast$", re.IGNORECASE),
}


@dataclass
class Runs:
    """The runs of one compiled graph. A model that the CPU interrupts has several graphs."""

    names: tuple[str, ...]
    last_cycles: list[int]
    # Over all runs but the first, which is much slower, unless that is the only one.
    summed_cycles: list[int]
    total_us: "array[int]" = field(default_factory=lambda: array("q"))
    accelerator_us: "array[int]" = field(default_factory=lambda: array("q"))


@dataclass
class QnnProfile:
    graphs: dict[tuple[str, ...], Runs] = field(default_factory=dict)
    # Summed over the compiled graphs; empty where the compiler has no cost model for the chip.
    estimates: dict[str, int] = field(default_factory=dict)
    # A chip makes remote calls and has vector threads. None if the file shows no run on an NPU.
    silicon: bool | None = None
    earlier_sessions: int = 0
    cut_off: bool = False


def parse(lines: Iterable[str]) -> QnnProfile:
    """The last session in the file."""
    profile = QnnProfile()
    names: list[str] = []
    cycles: list[int] = []
    accelerator_us = None
    for message, value, level, identifier in _rows(lines):
        if level == "SUB-EVENT" and (node := _NODE.match(identifier)):
            names.append(node[1])
            cycles.append(value)
            profile.cut_off = True
            continue
        event = re.split(r"[,;\t]", identifier)[0].strip()
        if event.endswith("(finalize) time") and profile.graphs:
            profile = QnnProfile(earlier_sessions=profile.earlier_sessions + 1)
        elif event == _END_OF_RUN:
            _add_run(profile, tuple(names), cycles, value, accelerator_us)
            names, cycles, accelerator_us, profile.cut_off = [], [], None, False
        elif event == _ON_ACCELERATOR:
            accelerator_us = value
        elif key := _ESTIMATES.get(event):
            profile.estimates[key] = profile.estimates.get(key, 0) + value
        elif event in ("RPC (execute) time", "Number of HVX threads used"):
            profile.silicon = profile.silicon or value > 0
            profile.cut_off = message != "FINALIZE"
    return profile


def read(file: TextIO) -> Reading:
    profile = parse(table_lines(file))
    graphs, estimates = list(profile.graphs.values()), profile.estimates
    if not graphs and not estimates.get("estimate_us"):
        raise InputError(
            "the QNN profile is cut off before its first run ends. Copy it again."
            if profile.cut_off
            else "the QNN profile holds no run. Run the model at least once while profiling."
        )
    real = profile.silicon is not False
    remarks = {
        "This is the emulator's profile: its times and cycles are its host's, and are left out.": (
            not real
        ),
        "Profiling slows a run, often severalfold: trust the shares, not the time.": (
            real and any(graph.names for graph in graphs)
        ),
        "There is one run only, and a first run is slower than later ones.": (
            real and any(len(graph.total_us) == 1 for graph in graphs)
        ),
        "There are no operators. Profile with profiling_level=detailed to get them.": (
            bool(graphs) and not any(graph.names for graph in graphs)
        ),
        "The file is cut off; its unfinished run is left out.": profile.cut_off,
        "The file holds earlier sessions too; only the last is read.": profile.earlier_sessions > 0,
        "The compiler lacks costs for some kernels, so its estimate is withheld.": bool(
            estimates.get("missing_ops")
        ),
    }
    costs = [
        _cost(name, total / max(len(graph.total_us) - 1, 1))
        for graph in graphs
        for name, total in zip(graph.names, graph.summed_cycles, strict=True)
    ]
    timed = real and bool(graphs)
    inner = timed and all(graph.accelerator_us for graph in graphs)
    estimated = estimates.get("estimate_us") and not estimates.get("missing_ops")
    return Reading(
        format="qnn_profile",
        evidence="compiled" if not graphs else "imported" if real else "emulated",
        runs=min((len(graph.total_us) for graph in graphs), default=None),
        latency_ms=sum(_median_after_first_ms(graph.total_us) for graph in graphs)
        if timed
        else None,
        accelerator_ms=sum(_median_after_first_ms(g.accelerator_us) for g in graphs)
        if inner
        else None,
        estimate_ms=estimates["estimate_us"] / 1000 if estimated else None,
        accelerator="NPU",
        device_ops=sum(cost.kind != "io" for cost in costs) or None,
        partitions=len(graphs) if costs else None,
        operators=tuple(costs) if real else (),
        notes=tuple(remark for remark, applies in remarks.items() if applies),
    )


def _rows(lines: Iterable[str]) -> Iterator[tuple[str, int, str, str]]:
    delimiter, skipped = ",", 0
    # An operator's row whose name goes on in the next line.
    held: tuple[str, int, str, str] | None = None
    for line in lines:
        line = line.rstrip("\r\n")
        # A program that saved the file again may have put an index in front.
        line = line.split(delimiter, skipped)[-1] if not held else line
        fields = line.split(delimiter, 6)
        if len(fields) == 7 and any(cell.startswith('"') for cell in fields[::2]):
            fields = next(csv.reader([line], delimiter=delimiter))
            fields[6:] = [",".join(fields[6:])]
        if len(fields) == 7 and fields[2].strip()[:1].isdecimal():
            time, identifier = fields[2].strip(), fields[6].strip()
            value = int(time) if time.isdecimal() else to_number(time, identifier, whole=True)
            row = fields[1].strip(), round(value), fields[5].strip(), identifier
        elif held:
            row = (*held[:3], f"{held[3]} {line}"[:4096])
        else:
            if (start := line.lower().find("msg timestamp")) >= 0 and not skipped:
                delimiter = delimiter_of(line)
                skipped = line[:start].count(delimiter)
            continue
        held = row if row[0] == "NODE" and "OpId_" not in row[3] else None
        if held is None:
            yield row


def _add_run(
    profile: QnnProfile, names: tuple[str, ...], cycles: list[int], us: int, inner_us: int | None
) -> None:
    runs = profile.graphs.get(names) or profile.graphs.setdefault(names, Runs(names, [], []))
    earlier = runs.summed_cycles if len(runs.total_us) > 1 else [0] * len(cycles)
    runs.summed_cycles = [a + b for a, b in zip(earlier, cycles, strict=True)]
    runs.last_cycles = cycles
    runs.total_us.append(us)
    if inner_us is not None:
        runs.accelerator_us.append(inner_us)


def _median_after_first_ms(times_us: "array[int]") -> float:
    return statistics.median(times_us[1:] or times_us) / 1000


def _cost(name: str, cycles: float) -> OperatorCost:
    stem = re.sub(r"(_token|_\d+|/duplicated)+$", "", name)
    guess = stem.rsplit("/", 1)[-1]
    op_type = next((kind for kind, ending in _TYPES.items() if ending.search(stem)), guess)
    return OperatorCost(name=name, op_type=op_type, kind=work_kind(op_type), cost=cycles)
