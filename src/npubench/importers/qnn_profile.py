"""What a QNN profile says: the CSV of ONNX Runtime or qnn-profile-viewer, or the viewer's text."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import qnn_csv, qnn_events, times
from npubench.importers.kinds import work_kind
from npubench.importers.qnn_csv import QnnProfile, Runs
from npubench.importers.qnn_events import Event
from npubench.importers.text import table_lines
from npubench.store.records import OperatorCost
from npubench.store.results import Reading

# The file has only names, which by convention end in the operator's type.
_TYPES = {
    "DequantizeLinear": re.compile(r"dequant(ize(linear)?)?$", re.IGNORECASE),
    "QuantizeLinear": re.compile(r"quantize(linear)?$", re.IGNORECASE),
    "Convert": re.compile(r"(^|[_/])convert$", re.IGNORECASE),
    "Cast": re.compile(r"(^|[_/])cast$", re.IGNORECASE),
}


def read_csv(file: TextIO) -> Reading:
    profile = qnn_csv.parse(table_lines(file))
    if profile.graphs:
        return _of_runs(profile, means=False)
    if profile.invalid_estimate is not None or profile.estimates.get("estimate_us") == 0:
        raise times.refusal([_invalid_estimate(profile)])
    if "estimate_us" not in profile.estimates:
        raise InputError(
            "the QNN profile is cut off before its first run ends. Copy it again."
            if profile.cut_off
            else "the QNN profile holds no run. Run the model at least once while profiling."
        )
    compiled = Reading(format="qnn_profile", evidence="compiled", accelerator="NPU")
    return _with_estimate(times.noted(compiled, *_file_notes(profile)), profile)


def read_text(file: TextIO) -> Reading:
    profile = qnn_csv.collect(_closed_runs(qnn_events.of_text(table_lines(file))))
    if not profile.graphs:
        raise InputError(
            "qnn-profile-viewer's text has no time under 'Execute Stats (Average)'. It is cut "
            "off, or the model never ran."
        )
    return _of_runs(profile, means=True)


def _closed_runs(events: Iterable[Event]) -> Iterator[Event]:
    """End each graph with its time. Not every backend gives its own, and then NetRun's counts."""
    closing: list[Event] = []
    for event in events:
        if qnn_csv.GRAPH.match(event.identifier):
            yield from closing
            closing = []
        if event.identifier in ("NetRun", qnn_csv.END_OF_RUN):
            closing = [event._replace(level="ROOT", identifier=qnn_csv.END_OF_RUN)]
        else:
            yield event
    yield from closing


def _of_runs(profile: QnnProfile, *, means: bool) -> Reading:
    graphs, notes = list(profile.graphs.values()), []
    if len(graphs) == 1 or _are_one_model(profile):
        readings = [_of_graphs(graphs, profile)]
    else:
        readings = [
            replace(_of_graphs([graph], profile), name=_name(graph, position))
            for position, graph in enumerate(graphs)
        ]
        notes.append(f"The file holds {len(graphs)} graphs, and each has its own time.")
    if len(readings) < len(graphs):
        notes.append(
            f"{len(graphs)} unnamed graphs ran in turn, so they are taken for the parts of one "
            "model, and their times are added. Any time on the CPU between them is missing."
        )
    if means:
        readings = [replace(reading, runs=None, format="qnn_viewer_text") for reading in readings]
        notes.append("The time is the mean of all runs, with the first, which is slower.")
    elif profile.silicon is not False and any(len(graph.total_us) == 1 for graph in graphs):
        notes.append("There is one run only, and a first run is slower than later ones.")
    return _with_estimate(times.joined(readings, [*notes, *_file_notes(profile)]), profile)


def _are_one_model(profile: QnnProfile) -> bool:
    counts = [len(graph.total_us) for graph in profile.graphs.values()]
    named = any(graph.label for graph in profile.graphs.values())
    # A file that is cut off may hold one more run of its first graphs.
    return not named and not profile.repeats and max(counts) - min(counts) <= 1


def _name(graph: Runs, position: int) -> str:
    label = qnn_csv.GRAPH.match(graph.label)
    return label[1] if label and label[1] else f"graph {position}"


def _of_graphs(graphs: Sequence[Runs], profile: QnnProfile) -> Reading:
    real = profile.silicon is not False
    costs = [
        _cost(name, total / max(graph.summed_runs, 1), is_named=name not in profile.unnamed)
        for graph in graphs
        for name, total in zip(graph.names, graph.summed_cycles, strict=True)
    ]
    on_npu = costs or profile.silicon is not None or any(graph.accelerator_us for graph in graphs)
    reading = Reading(
        format="qnn_profile",
        evidence="imported" if real else "emulated",
        runs=min(len(graph.total_us) for graph in graphs),
        accelerator="NPU" if on_npu else None,
        device_ops=sum(cost.kind != "io" for cost in costs) or None,
        partitions=len(graphs) if costs else None,
    )
    if not real:
        return reading
    notes = [note for graph in graphs for note in times.invalid_runs(graph.total_us)]
    if any(graph.spoiled_runs for graph in graphs):
        notes.append("A run in which an operator's cycles are invalid is left out of the shares.")
    return replace(
        reading,
        latency_ms=_summed_ms([graph.total_us for graph in graphs]),
        accelerator_ms=_summed_ms([graph.accelerator_us for graph in graphs]),
        operators=tuple(costs) if all(graph.summed_runs for graph in graphs) else (),
        notes=tuple(dict.fromkeys(notes)),
    )


def _summed_ms(times_us: Sequence[Sequence[float]]) -> float | None:
    total = sum(times.median_after_first_ms(runs_us) or math.nan for runs_us in times_us)
    return total if times.is_positive(total) else None


def _with_estimate(reading: Reading, profile: QnnProfile) -> Reading:
    if profile.invalid_estimate is not None:
        return times.noted(reading, _invalid_estimate(profile))
    if profile.estimates.get("missing_ops"):
        first = f", first in '{next(iter(profile.uncosted))}'" if profile.uncosted else ""
        note = f"The compiler lacks costs for some kernels{first}, so its estimate is withheld."
        return times.noted(reading, note)
    if reading.parts:
        # The estimates are of all graphs together, and these don't run together.
        return reading
    return replace(reading, estimate_ms=profile.estimates.get("estimate_us", 0) / 1000 or None)


def _invalid_estimate(profile: QnnProfile) -> str:
    return times.invalid("the compiler's estimate", f"{profile.invalid_estimate or 0:g} us")


def _file_notes(profile: QnnProfile) -> Iterator[str]:
    if profile.silicon:
        yield "It ran on a real chip: the profile shows vector threads or remote calls."
    elif profile.silicon is False:
        yield (
            "This is the emulator's profile: its times and cycles are its host's, and are left out."
        )
    elif profile.graphs:
        yield "The profile doesn't show that a real NPU ran the model."
    detailed = any(graph.names for graph in profile.graphs.values())
    if detailed and profile.silicon is not False:
        yield "Profiling slows a run, often severalfold: trust the shares, not the time."
    if profile.graphs and not detailed:
        yield "There are no operators. Profile with profiling_level=detailed to get them."
    if profile.cut_off:
        yield "The file is cut off; its unfinished run is left out."
    if profile.earlier_sessions:
        yield "The file holds earlier sessions too; only the last is read."


def _cost(name: str, cycles: float, *, is_named: bool) -> OperatorCost:
    stem = re.sub(r"(_token|_\d+|/duplicated)+$", "", name)
    guess = stem.rsplit("/", 1)[-1] if is_named else "?"
    op_type = next((kind for kind, ending in _TYPES.items() if ending.search(stem)), guess)
    return OperatorCost(name=name, op_type=op_type, kind=work_kind(op_type), cost=cycles)
