"""The graphs, runs and estimates in a QNN profile.

Every compile and every run is appended to one file, and `QNN (execute) time` closes a run.
"""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from npubench.importers import qnn_events
from npubench.importers.qnn_events import Event

END_OF_RUN, _ON_ACCELERATOR = "QNN (execute) time", "Accelerator (execute) time"
GRAPH = re.compile(r"Graph \d+: ?(.*)")
_NUMBER = re.compile(r"(OpId_\d+)(?: \(\w+\)|$)")
_UNCOSTED = re.compile(r"(.*) : OpId_\d+")
_SEPARATOR = re.compile(r"[,;\t]")
_ESTIMATES = {
    "Intermediate Spill": "spill_bytes",
    "Simulated (Accelerator exec time us)": "estimate_us",
    "Simulated (Accelerator exec time us (lower estimate))": "estimate_lo_us",
    "Simulated (Accelerator exec time us (upper estimate))": "estimate_hi_us",
    "Simulated (Accelerator exec cycles)": "estimate_cycles",
    "Simulated (Accelerator exec cycles (lower estimate))": "estimate_lo_cycles",
    "Simulated (Accelerator exec cycles (upper estimate))": "estimate_hi_cycles",
    "Missing Ops (Number of Ops with no Costs associated)": "missing_ops",
}


@dataclass
class Runs:
    """The runs of one compiled graph. A model that the CPU interrupts has several graphs."""

    # qnn-profile-viewer gives one, and ONNX Runtime doesn't.
    label: str
    names: tuple[str, ...]
    last_cycles: list[int] = field(default_factory=list)
    # Over all runs but the first, which is much slower, unless that is the only one.
    summed_cycles: list[int] = field(default_factory=list)
    summed_runs: int = 0
    # Runs in which an operator's cycles are negative or no number. They are not in the sums.
    spoiled_runs: int = 0
    total_us: "array[float]" = field(default_factory=lambda: array("d"))
    accelerator_us: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass
class QnnProfile:
    graphs: dict[tuple[str, ...], Runs] = field(default_factory=dict)
    # Summed over the compiled graphs; empty where the compiler has no cost model for the chip.
    estimates: dict[str, int] = field(default_factory=dict)
    # For each operator, how many of its kernels have no cost. Only a detailed profile lists them.
    uncosted: Counter[str] = field(default_factory=Counter)
    # The names made up for operators that have none.
    unnamed: set[str] = field(default_factory=set)
    invalid_estimate: float | None = None
    # A chip makes remote calls and has vector threads. None if the file shows no run on an NPU.
    silicon: bool | None = None
    # Whether a graph ran twice in a row, which the partitions of one model don't.
    repeats: bool = False
    earlier_sessions: int = 0
    cut_off: bool = False


@dataclass
class _Run:
    label: str = ""
    names: list[str] = field(default_factory=list)
    cycles: list[float] = field(default_factory=list)
    accelerator_us: float | None = None


def parse(lines: Iterable[str]) -> QnnProfile:
    """The last session in a CSV."""
    return collect(qnn_events.of_csv(lines))


def collect(events: Iterable[Event]) -> QnnProfile:
    profile, run, previous = QnnProfile(), _Run(), None
    for event in events:
        follows_missing = event.message == "BACKEND" and profile.estimates.get("missing_ops")
        if follows_missing and (uncosted := _UNCOSTED.match(event.identifier)):
            profile.uncosted[uncosted[1]] += 1
            continue
        if operator := _operator(event, len(run.names) + 1):
            name, number = operator
            if name in ("", "NULL", "null"):
                profile.unnamed.add(name := f"unnamed {number}")
            run.names.append(name)
            run.cycles.append(event.value)
            profile.cut_off = True
            continue
        what, value = _SEPARATOR.split(event.identifier)[0].strip(), event.value
        if what.endswith("(finalize) time") and profile.graphs:
            profile = QnnProfile(earlier_sessions=profile.earlier_sessions + 1)
        elif what == END_OF_RUN:
            graph = _add_run(profile, run, value)
            profile.repeats = profile.repeats or graph is previous
            run, previous, profile.cut_off = _Run(), graph, False
        elif what == _ON_ACCELERATOR:
            run.accelerator_us = value
        elif key := _ESTIMATES.get(what):
            if 0 <= value < math.inf:
                profile.estimates[key] = profile.estimates.get(key, 0) + round(value)
            else:
                profile.invalid_estimate = value
        elif what in ("RPC (execute) time", "Number of HVX threads used") and value >= 0:
            profile.silicon = profile.silicon or value > 0
            profile.cut_off = event.message != "FINALIZE"
        elif GRAPH.match(what):
            run.label = what
    return profile


def _operator(event: Event, position: int) -> tuple[str, str] | None:
    """The name and the number of the operator that the event times, if it times one."""
    if event.level != "SUB-EVENT":
        return None
    if match := _NUMBER.search(event.identifier):
        return event.identifier[: match.start()].removesuffix(":").rstrip(), match[1]
    if event.message == "NODE" or (event.message, event.unit) == ("EXECUTE", "CYCLES"):
        return _SEPARATOR.split(event.identifier)[0], f"operator {position}"
    return None


def _add_run(profile: QnnProfile, run: _Run, us: float) -> Runs:
    key = (run.label, *run.names)
    graph = profile.graphs.setdefault(key, Runs(run.label, tuple(run.names)))
    graph.total_us.append(us)
    if run.accelerator_us is not None:
        graph.accelerator_us.append(run.accelerator_us)
    if len(graph.total_us) <= 2:
        graph.summed_cycles, graph.summed_runs = [0] * len(run.names), 0
    valid = [round(cycles) for cycles in run.cycles if 0 <= cycles < math.inf]
    if len(valid) < len(run.cycles):
        graph.spoiled_runs += 1
        graph.last_cycles = graph.last_cycles or [0] * len(run.names)
    else:
        graph.summed_cycles = [a + b for a, b in zip(graph.summed_cycles, valid, strict=True)]
        graph.summed_runs += 1
        graph.last_cycles = valid
    return graph
