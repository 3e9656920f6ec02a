"""gallery.html: each workload's best set-up on each chip, as one table to sort and search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from npubench.analysis import gallery
from npubench.analysis.columns import COLUMNS, PREDICTED, titled
from npubench.analysis.prose import outlook, scope
from npubench.analysis.view import View
from npubench.analysis.words import counted, missing, text
from npubench.report.blocks import Paragraph
from npubench.report.explorer import explorer


def _placement(row: Any) -> str:
    if missing(row.device_ops) or not row.accelerated:
        return ""
    return f"{row.device_ops} of {row.device_ops + row.cpu_ops}"


_SHOWN = (
    *(titled("label", "Model"), "runs_on", "recipe", "status"),
    replace(titled("device_ops", "Operators on the device"), row_format=_placement),
    *("checked_by", "latency_ms", *PREDICTED, "score_name", "score"),
    *(titled("reference_score", "In float"), "score_evidence", "snr_db", "sizes"),
)
_BEST = (
    "Each row has the fastest set-up that the study tried and that passes the error gate. If none "
    "passes, its status says so."
)
_SCORES = (
    "A score compares the answers with the float model's, or with labels where the data has them. "
    "An emulator runs only a few samples, and the CPU runs the rest in the same number formats. A "
    "generated network has random weights, and so no score."
)
_ASSUMED = (
    "Where the evidence is assumed, nothing was compiled for that chip: the placement and the "
    "score are another chip's, and only the prediction is its own. Such a chip has no row if no "
    "set-up that passes has a prediction for it."
)
_ONLY_RATES = "Language models have rates and not one time, so they are only in the report."


def _guide(view: View, rows: pd.DataFrame) -> Iterator[str]:
    if len(rows):
        yield " ".join([*scope.measured(view), _BEST])
    if len(view.predictions):
        yield f"{outlook.conditions(view)} {_ASSUMED}"
    if rows["score"].count():
        yield _SCORES
    if len(view.llm):
        yield _ONLY_RATES


def page(view: View) -> dict[str, Any]:
    """The variables of the report's template."""
    rows = gallery.frame(view)
    rows["reason"] = [
        " ".join(filter(None, map(text, (row.reason, row.prediction_reason, row.prediction_note))))
        for row in rows.itertuples()
    ]
    models, chips = (rows[name].nunique() for name in ("label", "runs_on"))
    return {
        "title": f"{counted(models, 'model')} on {counted(chips, 'chip')}",
        "sections": {"How to read it": list(map(Paragraph, _guide(view, rows)))},
        "shows_page": False,
        **explorer(view, "Best set-ups", rows, _SHOWN, choose=COLUMNS["runs_on"]),
    }
