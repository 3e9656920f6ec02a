"""The tables below the summary: operators, profiles, error growth and raw samples."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.results import Result, Study

KEY = ["label", "scheme", "device"]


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
            | {"share_pct": 100 * c.cost / total if total else None}
            # The emulator's cycles are its host's time, so it gets neither of these.
            | ({"time_ms": c.cost / 1000} if measured and profile.unit == "us" else {})
            | ({"cycles": c.cost} if measured and profile.unit == "cycles" else {})
            for c in profile.operators
        ]
    text = [*KEY, "name", "op_type", "kind", "shapes", "evidence"]
    numbers = ["time_ms", "cycles", "share_pct", "weight"]
    return pd.DataFrame(rows, columns=[*text, *numbers]).astype(dict.fromkeys(numbers, "float64"))


def time_by(profile: pd.DataFrame, within: list[str], by: list[str]) -> pd.DataFrame:
    """Operators added up by `by`, the dearest first, with their shares of each `within`."""
    groups = profile.groupby([*within, "evidence", *by], sort=False)
    table = groups[["time_ms", "cycles", "weight"]].sum(min_count=1)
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


def samples(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    cells = summary[[*KEY, "mode"]].itertuples(index=False)
    rows = [
        (*cell, number, phase, ns / 1e6)
        for cell, result in zip(cells, study.results, strict=True)
        for number, timed in enumerate(result.rounds, 1)
        for phase, times in (("warmup", timed.warmup_ns), ("timed", timed.samples_ns))
        for ns in times
    ]
    return pd.DataFrame(rows, columns=[*KEY, "mode", "round", "phase", "time_ms"])
