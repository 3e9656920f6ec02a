"""Each workload's best set-up on each chip: on the study's own, and on those that are predicted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from npubench.analysis.best import SET_UP
from npubench.analysis.columns import CHECK_KEY, COLUMNS, LATENCY, PREDICTED
from npubench.analysis.names import chip_title
from npubench.analysis.view import View
from npubench.backends.catalog import CHIPS
from npubench.store.labels import spelled

VALUES = (
    *("label", "sizes", "runs_on", "recipe", "status", "checked_by", "device_ops", "cpu_ops"),
    *("score_name", "score", "reference_score", "score_evidence", "device_samples", "snr_db"),
    *(*LATENCY, *PREDICTED, "prediction_note"),
)
_PREDICTION = [*PREDICTED, "prediction_reason", "prediction_note"]


def frame(view: View) -> pd.DataFrame:
    """The rows are cells with further columns. Those of a chip with no cell have the index -1."""
    own = view.single_runs
    rows = [row for _, cells in own.groupby("work", sort=False) for row in _of_work(view, cells)]
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*own, *VALUES]))).astype(own.dtypes)


def _of_work(view: View, cells: pd.DataFrame) -> Iterator[pd.Series]:
    groups = [own for _, own in cells.groupby(["family", "chip"], sort=False, dropna=False)]
    winners = [view.best(own, predicted=_is_only_predicted(view, own)) for own in groups]
    places = list(map(_place, winners))
    for best, place in zip(winners, places, strict=True):
        doubt = ", but too fast to be true" if view.contenders[best.name].too_fast else ""
        runs_on = f"{place} ({best.family})" if places.count(place) > 1 else place
        own = {"runs_on": runs_on, "checked_by": best.evidence, "status": best.status + doubt}
        yield _row(view, best, best.name, own)
    if not view.predictions.empty:
        yield from _on_other_chips(view, cells)


def _is_only_predicted(view: View, rivals: pd.DataFrame) -> bool:
    """A raw estimate overstates what integers gain, so predictions decide where they can."""
    untimed = rivals["latency_ms"].isna().all()
    return bool(untimed and view.eligible(rivals)["predicted_ms"].notna().all())


def _on_other_chips(view: View, cells: pd.DataFrame) -> Iterator[pd.Series]:
    times = view.predictions.dropna(subset="predicted_ms")
    times = times[~times["chip"].isin([*cells["chip"], *cells["predicted_for"]])]
    times = times.rename(columns={"chip": "other"}).set_index(CHECK_KEY)[["other", *_PREDICTION]]
    rivals = view.eligible(cells).drop(columns=_PREDICTION).join(times, CHECK_KEY, how="inner")
    for chip, own in rivals.groupby("other", sort=False):
        best = view.best(own, predicted=True)
        # What was timed or profiled on the study's own chip says nothing of this one.
        check = replace(best.result.check, profile=None)
        untimed = dict.fromkeys([*LATENCY, "warnings"]) | {"evidence": "assumed"}
        untimed["result"] = replace(best.result, rounds=(), check=check)
        named = {"runs_on": chip_title(chip), "checked_by": f"assumed from the {_place(best)}"}
        yield _row(view, best, -1, untimed | named)


def _place(cell: Any) -> str:
    return chip_title(cell.chip) if cell.chip in CHIPS else str(cell.family)


def _row(view: View, best: pd.Series, index: object, changes: dict[str, Any]) -> pd.Series:
    cell, row = best.result.cell, best.to_dict() | changes
    set_up = {k: v for k, v in view.study.labels.settings(cell).items() if k in SET_UP}
    words = [cell.scheme, *spelled(set_up, bare=["rewrites"]), cell.device.settings]
    if pd.notna(row["latency_ms"]):
        words += [cell.mode, COLUMNS["scenario"].cell(best)]
    sizes = {k: str(v) for k, v in cell.workload.params.items() if k not in SET_UP and v != 1}
    row |= {"label": best.work, "recipe": ", ".join(filter(None, words))}
    return pd.Series(row | {"sizes": " ".join(spelled(sizes))}, name=index)
