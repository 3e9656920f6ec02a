"""The tables below the summary: operators, profiles, error growth and raw samples."""

import itertools
from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis import latency
from npubench.analysis.ratios import rounds_of
from npubench.store.records import Round
from npubench.store.results import Result, Study

# What tells two checks apart.
KEY = ["label", "scheme", "device", "compile_mode"]
_CELL = ["label", "scheme", "device", "mode", "scenario"]


def key_of(row: Any) -> tuple[str, ...]:
    return tuple(getattr(row, name) for name in KEY)


def checks(study: Study, summary: pd.DataFrame) -> Iterator[tuple[dict[str, Any], Result]]:
    """Each model on each device once, since its modes share one check."""
    firsts = summary.drop_duplicates(KEY)
    for index, key in zip(firsts.index, firsts[KEY].to_dict("records"), strict=True):
        yield key, study.results[index]


def origins(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """Where each workload's inputs and right answers came from."""
    rows = {
        (label, w.inputs_from, w.calibration_from, w.reference_from, r.cell.workload.revision): None
        for label, r in zip(summary["label"], study.results, strict=True)
        if (w := r.workload).samples
    }
    columns = ["label", "inputs", "calibration", "reference", "revision"]
    return pd.DataFrame(list(rows), columns=columns, dtype=object)


def operators(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    rows = [
        key
        | {"name": op.name, "op_type": op.op_type, "shapes": op.shapes, "reason": op.reason}
        | {"ran_on": "CPU" if op.on_cpu else result.cell.device.accelerator}
        for key, result in checks(study, summary)
        for op in result.check.operators
    ]
    return pd.DataFrame(rows, columns=[*KEY, "name", "op_type", "shapes", "ran_on", "reason"])


def profiles(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """One row per operator. `weight` adds up within a device, but is no figure to publish."""
    rows = []
    for key, result in checks(study, summary):
        if (profile := result.check.profile) is None:
            continue
        total = sum(cost.cost for cost in profile.operators)
        measured = profile.evidence == "measured"
        rows += [
            key
            | {"name": c.name, "op_type": c.op_type, "kind": c.kind, "shapes": c.shapes}
            | {"evidence": profile.evidence, "weight": c.cost}
            | {"macs": c.macs, "estimate_ms": c.estimate_ms}
            | ({"estimate_cycles": c.cost} if profile.evidence == "compiled" else {})
            | {"share_pct": 100 * c.cost / total if total else None}
            # The emulator's cycles are its host's time, so it gets neither of these.
            | ({"time_ms": c.cost / 1000} if measured and profile.unit == "us" else {})
            | ({"cycles": c.cost} if measured and profile.unit == "cycles" else {})
            for c in profile.operators
        ]
    text = [*KEY, "name", "op_type", "kind", "shapes", "evidence"]
    numbers = ["time_ms", "cycles", "share_pct", "weight", "estimate_cycles", "estimate_ms", "macs"]
    return pd.DataFrame(rows, columns=[*text, *numbers]).astype(dict.fromkeys(numbers, "float64"))


def time_by(profile: pd.DataFrame, within: list[str], by: list[str]) -> pd.DataFrame:
    """Operators added up by `by`, the dearest first, with their shares of each `within`."""
    groups = profile.groupby([*within, "evidence", *by], sort=False)
    table = groups[["time_ms", "cycles", "weight", "estimate_cycles", "estimate_ms"]].sum(
        min_count=1
    )
    table.insert(0, "count", groups.size())
    table = table.reset_index()
    wholes = table.groupby(within, sort=False)
    table["share_pct"] = 100 * table["weight"] / wholes["weight"].transform("sum")
    table["order"] = wholes.ngroup()
    table = table.sort_values(["order", "weight"], ascending=[True, False], kind="stable")
    return table.drop(columns=["order", "weight"])


def error_growth(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """The scheme's own error after each operator, and the device's where that was traced."""
    rows: list[dict[str, Any]] = []
    seen = set()
    for key, result in checks(study, summary):
        model = key["label"], key["scheme"]
        if model not in seen and result.model.error_steps:
            seen.add(model)
            rows += [key | {"device": None} | vars(step) for step in result.model.error_steps]
        evidence = {"evidence": result.check.evidence}
        rows += [key | evidence | vars(step) for step in result.check.error_steps]
    return pd.DataFrame(rows, columns=[*KEY, "evidence", "name", "op_type", "snr_db"])


def memory(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """What a compiler plans for each of the system's memories."""
    rows = [
        key | vars(area) | {"area": area.name, "fits": area.fits, "evidence": "compiled"}
        for key, result in checks(study, summary)
        for area in result.check.memory
    ]
    sizes = ["used_bytes", "capacity_bytes", "read_bytes", "write_bytes"]
    frame = pd.DataFrame(rows, columns=[*KEY, "evidence", "area", *sizes, "gb_per_s", "fits"])
    return frame.astype(dict.fromkeys(sizes, "Int64"))


def samples(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    def timed(one: Round) -> Iterator[tuple[Any, ...]]:
        yield from (("warmup", ns / 1e6, None, None) for ns in one.warmup_ns)
        turns = enumerate(zip(one.turn_sizes, one.turn_ends_s, strict=True), 1)
        marks = [(turn, end_s) for turn, (size, end_s) in turns for _ in range(size)]
        for ns, mark in itertools.zip_longest(one.samples_ns, marks):
            yield "timed", ns / 1e6, *(mark or (None, None))

    rows = [
        (*cell[:-1], number, phase, ms, cell[-1], turn, end_s)
        for cell, number, one in _rounds(study, summary)
        for phase, ms, turn, end_s in timed(one)
    ]
    columns = [*_CELL[:-1], "round", "phase", "time_ms", "scenario", "turn", "turn_end_s"]
    return pd.DataFrame(rows, columns=columns).astype({"turn": "Int64"})


def rounds(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """`time_ms` is what comparisons go by."""
    rows = [
        (*cell, number, timed.ms, timed.yardstick_ms, one.runs, one.busy_cores, one.batch, one.heat)
        for cell, result in zip(summary[_CELL].itertuples(index=False), study.results, strict=True)
        if latency.is_measured(result)
        for number, (one, timed) in enumerate(zip(result.rounds, rounds_of(result), strict=True), 1)
    ]
    columns = ["round", "time_ms", "yardstick_ms", "runs", "busy_cores", "batch_id", "heat"]
    return pd.DataFrame(rows, columns=[*_CELL, *columns]).astype({"runs": "Int64"})


def _rounds(study: Study, summary: pd.DataFrame) -> Iterator[tuple[Any, int, Round]]:
    for cell, result in zip(summary[_CELL].itertuples(index=False), study.results, strict=True):
        yield from ((cell, number, one) for number, one in enumerate(result.rounds, 1))
