"""Each workload's best set-up on each chip: on the study's own, and on those that are predicted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from npubench.analysis.best import SET_UP
from npubench.analysis.columns import LATENCY, PREDICTED
from npubench.analysis.names import chip_title
from npubench.analysis.view import View
from npubench.backends.catalog import CHIPS
from npubench.store.labels import spelled

VALUES = (
    *("label", "sizes", "runs_on", "recipe", "status", "checked_by", "device_ops", "cpu_ops"),
    *("score_name", "score", "reference_score", "snr_db", *LATENCY, *PREDICTED),
)
_PREDICTION = [*PREDICTED, "prediction_reason", "prediction_note"]


def frame(view: View) -> pd.DataFrame:
    """Each row has the index of the cell that was checked."""
    own = view.single_runs
    rows = [row for _, cells in own.groupby("work", sort=False) for row in _of_work(view, cells)]
    names = dict.fromkeys([*own.columns, *VALUES, "prediction_note"])
    return pd.DataFrame(rows, columns=list(names)).astype(own.dtypes)


def _of_work(view: View, cells: pd.DataFrame) -> Iterator[pd.Series]:
    for _, rivals in cells.groupby(["family", "chip"], sort=False, dropna=False):
        best = view.best(rivals, predicted=_is_only_predicted(view, rivals))
        yield _row(view, best, runs_on=_place(best), checked_by=best.evidence)
    if not view.predictions.empty:
        yield from _on_other_chips(view, cells)


def _is_only_predicted(view: View, rivals: pd.DataFrame) -> bool:
    """A raw estimate overstates what integers gain, so predictions decide where they can."""
    untimed = rivals["latency_ms"].isna().all()
    return bool(untimed and view.eligible(rivals)["predicted_ms"].notna().all())


def _on_other_chips(view: View, cells: pd.DataFrame) -> Iterator[pd.Series]:
    others = view.predictions[view.predictions.index.isin(view.eligible(cells).index)]
    others = others[~others["chip"].isin([*cells["chip"], *cells["predicted_for"]])]
    for chip, times in others.dropna(subset="predicted_ms").groupby("chip", sort=False):
        best = view.best(cells.loc[times.index].assign(**times[_PREDICTION]), predicted=True)
        # What was timed on the study's own chip says nothing of this one.
        untimed = dict.fromkeys(LATENCY) | {"result": replace(best.result, rounds=())}
        assumed = f"assumed from the {_place(best)}"
        yield _row(view, best, runs_on=chip_title(chip), checked_by=assumed, **untimed)


def _place(cell: Any) -> str:
    return chip_title(cell.chip) if cell.chip in CHIPS else str(cell.family)


def _row(view: View, best: pd.Series, **changes: Any) -> pd.Series:
    cell = best.result.cell
    set_up = {k: v for k, v in view.study.labels.settings(cell).items() if k in SET_UP}
    words = [cell.scheme, *spelled(set_up, bare=["rewrites"]), cell.device.settings]
    recipe = ", ".join(filter(None, [*words, cell.mode if pd.notna(best.latency_ms) else None]))
    sizes = {k: str(v) for k, v in cell.workload.params.items() if k not in SET_UP and v != 1}
    named = {"label": best.work, "sizes": " ".join(spelled(sizes)), "recipe": recipe}
    return pd.Series(best.to_dict() | changes | named, name=best.name)
