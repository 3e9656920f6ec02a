"""gallery.html: each workload's best set-up on each chip, as one table to sort and search."""

from dataclasses import replace
from typing import Any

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


SHOWN = (
    *(titled("label", "Model"), "runs_on", "recipe", "status", "checked_by"),
    replace(titled("device_ops", "Operators on the device"), row_format=_placement),
    *("latency_ms", *PREDICTED, "score_name", "score", titled("reference_score", "In float")),
    *("snr_db", "sizes"),
)
_HOW_TO_READ = (
    "Each row has the fastest set-up that the study tried and that passes the error gate, or else "
    "the nearest. Its score compares it with the float model, or with labels where the data has "
    "them. A generated network has random weights, and so no score. "
    "In a row that is assumed, nothing was compiled for its chip: the placement and the "
    "score are another chip's, and only the prediction is its own. Such a chip has no row if no "
    "set-up that passes has a prediction for it."
)


def page(view: View) -> dict[str, Any]:
    """The variables of the report's template."""
    rows = gallery.frame(view)
    rows["reason"] = [
        " ".join(filter(None, map(text, (row.reason, row.prediction_reason, row.prediction_note))))
        for row in rows.itertuples()
    ]
    known = [*scope.measured(view), outlook.conditions(view) if len(view.predictions) else ""]
    models, places = counted(rows["label"].nunique(), "model"), list(rows["runs_on"].unique())
    return {
        "title": f"{models} on {counted(len(places), 'chip')}",
        "sections": {"How to read it": [Paragraph(" ".join(known)), Paragraph(_HOW_TO_READ)]},
        "shows_page": False,
        **explorer(view, "Best set-ups", rows, SHOWN, choose=COLUMNS["runs_on"]),
    }
