"""Each model in each release, with a mark where it changed."""

from typing import Any

import pandas as pd

from npubench.analysis.prose.ladder import shown_ms
from npubench.analysis.prose.releases import claim, compared
from npubench.analysis.releases import VALUES
from npubench.analysis.view import View
from npubench.analysis.words import listing
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_LOOKS = {
    "wrong": ("#882255", "D"),
    "refused": ("#BB2233", "s"),
    "slower": ("#D55E00", "^"),
    "faster": ("#0072B2", "v"),
    "cured": ("#117733", "o"),
}


def releases(view: View) -> Drawn | None:
    if (every := compared(view)).empty:
        return None
    firsts = every.drop_duplicates("set_up").head(style.MOST_ROWS)
    cells = every[every["set_up"].isin(firsts["set_up"])]
    columns = list(cells["release"].unique())
    cells = cells.assign(
        x=cells["release"].map(columns.index), y=cells["set_up"].map(list(firsts["set_up"]).index)
    )
    figure, (ax,) = style.canvas(style.rows_height(len(firsts)) + 0.2)
    measured, legend = bool(cells["latency_ms"].notna().any()), []
    for row in cells.itertuples():
        weight = "normal" if pd.isna(row.outcome) else "bold"
        ax.text(row.x, row.y, _text(row, measured), va="center", ha="center", weight=weight)
    for change, (colour, marker) in _LOOKS.items():
        own = cells[cells["outcome"] == change]
        for is_real, marked in own.groupby(own["evidence"] == "measured"):
            look = style.dot(colour, marker, measured=is_real)
            ax.plot(marked["x"] - 0.47, marked["y"], ms=7, **look)
            legend.append(style.key(change if is_real else f"{change}, not measured", **look))
    places = firsts["family"] + " " + firsts["mode"].fillna("")
    style.name_rows(ax, style.row_names(view, firsts, places))
    ax.set_xticks(range(len(columns)), columns)
    ax.set(xlim=(-0.6, len(columns) - 0.5), xlabel=style.shorten(listing(cells["package"])))
    ax.grid(False)
    heading = "Measured ms per run" if measured else "Not measured: the compiler's estimates, in ms"
    style.head(ax, heading, measured=measured)
    caption = "A mark shows a change from the release before. A cell with no time shows its status."
    if not measured:
        caption += " An estimate may also change because the compiler's own cost model did."
    caption += style.cut_note(len(firsts), every["set_up"].nunique())
    data = style.data_of(cells, *(name for name in VALUES if name not in ("status", "evidence")))
    return style.finish(figure, claim(every), caption, data, legend)


def _text(row: Any, among_measured: bool) -> str:
    if pd.isna(row.ms) or row.status not in ("ok", "unchecked"):
        return str(row.status)
    is_odd = among_measured and pd.isna(row.latency_ms)
    return f"{shown_ms(row)}\nestimated" if is_odd else shown_ms(row)
