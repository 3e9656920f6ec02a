"""Did it run on the accelerator, and was it right?"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench import gate
from npubench.analysis import task_score
from npubench.analysis.causes import DOUBLED_DB
from npubench.analysis.names import chip_title
from npubench.analysis.status import other_precision
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.wording.accuracy import of_gate
from npubench.analysis.words import counted, decibels, listing, out_of

# Above this, a float scheme's tiny error can double without mattering.
_TINY_ERROR_DB = 40


def placement(view: View) -> Iterator[str]:
    rows = view.all_checks[view.all_checks["accelerated"] & ~view.all_checks["predict_only"]]
    placed = rows.dropna(subset="device_ops")
    if not placed.empty and not placed["silicon"].any():
        yield "Not on real hardware."
    # A device's other settings and chips get the same answer, or the tables tell them apart.
    for _, own in rows.groupby(["backend", "silicon"], sort=False):
        placed, device = own.dropna(subset="device_ops"), view.devices[own["device"].iloc[0]]
        target = listing(map(view.names.device, own.drop_duplicates("family")["device"]))
        if placed.empty:
            yield f"Nothing ran on {target}."
            continue
        if chips := listing(map(chip_title, placed["chip"].dropna())):
            target = f"the {device.accelerator} of the {chips}"
        models = wholly_placed(own)
        if not device.target.silicon:
            yield f"With {device.traits.stand_in}, {models} compiled wholly for {target}."
        elif (placed["evidence"] == "compiled").all():
            yield f"Nothing was run, but {models} compiled wholly for {target}."
        else:
            yield f"On real hardware, {models} ran wholly on {target}."
        if not (split := placed[placed["cpu_ops"] > 0]).empty:
            several = split["series"].nunique() > 1
            name = view.names.cell if several else view.names.model
            counts = (
                f"{name(row)} ({row.cpu_ops} of {row.cpu_ops + row.device_ops})"
                for row in split.itertuples()
            )
            yield f"Operators fall back to the CPU for {listing(counts)}."
        if not (large := placed[placed["fits"].eq(False)]).empty:
            models = listing(map(view.names.cell, large.itertuples()))
            yield f"The memory is too small for {models}."


def wholly_placed(checks: pd.DataFrame) -> str:
    """Such as `3 of 5 models`. A model counts once, however many devices took it."""
    whole = (checks["cpu_ops"].eq(0) & checks["device_ops"].gt(0)).fillna(False)
    models = whole.groupby([checks["label"], checks["scheme"]]).all()
    return out_of(int(models.sum()), len(models), "model")


def compared(checks: pd.DataFrame) -> pd.DataFrame:
    """The checks that were held against the gate."""
    rows = checks.dropna(subset="snr_db")
    return rows[~rows["unchecked"] | (rows["status"] == "inaccurate")]


def accuracy(view: View) -> Iterator[str]:
    rows, checks = compared(view.all_checks), view.all_checks
    if not rows.empty:
        passed = out_of(int((rows["status"] != "inaccurate").sum()), len(rows), "answer")
        reference, limits = judged_by(view, rows)
        yield (
            f"Against {reference}, {passed} passed the error gate: a signal-to-error ratio (SNR) "
            f"of at least {limits}."
        )
        yield least_accurate(view, rows)
        yield from _devices_loss(view, rows)
    unchecked = checks[checks["unchecked"] & ~checks["predict_only"]]
    if not unchecked.empty:
        models = listing(map(view.names.model, unchecked.itertuples()))
        if unchecked["work"].isin(rows["work"]).any():
            models = counted(len(unchecked), "other case")
        yield f"No answer was checked for {models}."


def task_scores(view: View, most: int) -> Iterator[str]:
    """A paragraph for each check. A CPU's is left out where it only repeats the float model."""
    rows = view.all_checks.dropna(subset="score_samples")
    repeats = ~rows["accelerated"] & (rows["same_answers"] > rows["answers"] - 1e-3)
    rows = rows if repeats.all() else rows[~repeats]
    for row in rows.head(most).itertuples():
        side = ", in the final test" if row.result.check.held_out else ""
        if said := " ".join(task_score.sentences(row.result)):
            model = view.names.opening(row.label, view.names.model(row))
            yield f"{model} on {view.names.device(row.device)}{side}. {said}"


def preparation(view: View) -> Iterator[str]:
    """How raw data was divided, and what had to be done to it."""
    results = [result for result in view.study.results if result.workload.preparation]
    said = {
        wording.details(r.workload.preparation): view.study.labels.workload(r.cell) for r in results
    }
    for words, source in said.items():
        yield f"For {view.names.tag(source)}: {words}" if len(said) > 1 else words
    if said and (most := view.study.config["accuracy"].get("max_samples")):
        yield f"But the study asks to score only the first {most:,}."


def judged_by(view: View, rows: pd.DataFrame) -> tuple[str, str]:
    """What the answers were compared with, and the gate."""
    workloads = [result.workload for result in rows["result"]]
    own = [workload for workload in workloads if workload.quantized_reference]
    if len(own) == len(rows):
        limits = gate.for_workload(own[0], view.study.gate)
        return "the quantized file's own answer on the CPU", of_gate(limits)
    reference = "the float model, or a quantized file's own answer" if own else "the float model"
    judged = (w for w in workloads if (w.task or w.shows_quality) and not own)
    scored = (gate.for_workload(w, view.study.gate) for w in judged)
    return reference, of_gate(next(scored, view.study.gate))


def least_accurate(view: View, rows: pd.DataFrame) -> str:
    worst = rows.loc[rows["least_snr_db"].idxmin()]
    in_part = " in part of an output" if worst["least_snr_db"] < worst["snr_db"] else ""
    level = f"{decibels(worst['least_snr_db'])} dB{in_part}"
    if len(rows) == 1:
        return f"It reaches {level} on {where(view, worst)}."
    return f"The least accurate is {view.names.model(worst)} on {where(view, worst)}, at {level}."


def where(view: View, row: Any, *, briefly: bool = False) -> str:
    """The device of a check, and whether it is a real one. `briefly` gives only its kind."""
    article = {"measured": "the", "emulated": "the emulated"}.get(
        row.evidence, "a stand-in for the"
    )
    kind = view.devices[row.device].kind
    if row.result.check.answered_by_cpu:
        article = "the CPU in place of the"
    return f"{article} {kind}" if briefly else view.names.device(row.device, article)


def precisions(view: View) -> Iterator[str]:
    swaps: dict[str, dict[str, list[str]]] = {}
    for row in view.checks.itertuples():
        if other := other_precision(row.result):
            used = f"{'partly in' if other.get('partly') else 'in'} {other.get('used')}"
            kind = row.result.cell.device.kind
            swaps.setdefault(kind, {}).setdefault(used, []).append(row.scheme)
    if swaps:
        yield "A device does not always compute in the type that it is given."
    for kind, uses in swaps.items():
        clauses = (f"{listing(schemes)} {how}" for how, schemes in uses.items())
        yield f"The {kind} computes {', and '.join(clauses)}."


def _devices_loss(view: View, rows: pd.DataFrame) -> Iterator[str]:
    lost = (rows["scheme_snr_db"] - rows["snr_db"])[rows["snr_db"] < _TINY_ERROR_DB].dropna()
    if not lost.empty and lost.max() > DOUBLED_DB:
        row = rows.loc[lost.idxmax()]
        yield (
            f"The device can add error of its own. With exact arithmetic, {view.names.model(row)} "
            f"would reach {decibels(row.scheme_snr_db)} dB, but on {where(view, row)} it reaches "
            f"{decibels(row.snr_db)} dB."
        )
