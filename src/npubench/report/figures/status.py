"""Which cells have a result, where some don't."""

from typing import Any

import pandas as pd

from npubench.analysis.view import View
from npubench.analysis.words import counted, listing
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

LOOKS: dict[str, dict[str, Any]] = {
    "ok": {"marker": "o", "color": "#117733"},
    "unchecked": {"marker": "^", "color": "#4477AA"},
    "fallback": {"marker": "s", "color": "#DDAA33"},
    "inaccurate": {"marker": "D", "color": "#882255"},
    "unsupported": {"marker": "_", "color": "#5c6570", "mew": 2},
    "unavailable": {"marker": "|", "color": "#5c6570", "mew": 2},
    "failed": {"marker": "x", "color": "#BB2233", "mew": 2},
}
_FEWEST_CELLS, _MOST_COLUMNS = 4, 16


def status(view: View) -> Drawn | None:
    cells = view.all_cells
    troubled = cells[~cells["status"].isin(("ok", "unchecked"))]
    every = list(troubled["model"].unique())
    models = every[: style.MOST_ROWS]
    cells = cells[cells["model"].isin(models)]
    # The table of problems says as much as a grid that is small, or all alike.
    if len(cells) < _FEWEST_CELLS or cells["status"].nunique() < 2:
        return None
    every_place = list(dict.fromkeys([*troubled["series"], *cells["series"]]))
    places = [place for place in cells["series"].unique() if place in every_place[:_MOST_COLUMNS]]
    cells = cells[cells["series"].isin(places)]
    figure, (ax,) = style.canvas(style.rows_height(len(models)) + (1.2 if len(places) > 3 else 0.1))
    legend = []
    # A mark is hollow where the status does not come from a run on real hardware.
    notes = cells["silicon"].map({True: ", not run", False: ", not on hardware"})
    notes = notes.mask(cells["evidence"].fillna("measured") == "measured", "")
    for (name, note), rows in cells.groupby([cells["status"], notes], sort=False):
        look: dict[str, Any] = {"ms": 8, "linestyle": "none", **LOOKS[name]}
        if note:
            look |= {"mfc": "white", "mec": look["color"], "mew": 1.4}
        ax.plot(rows["series"].map(places.index), rows["model"].map(models.index), **look)
        legend.append(style.key(name + note, **look))
    firsts = cells.drop_duplicates("model").set_index("model").loc[models]
    style.name_rows(ax, style.row_names(view, firsts, pd.Series(dtype=str)))
    ax.grid(True, axis="y")
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(places) > 3 else {}
    ax.set_xticks(range(len(places)), [style.shorten(place, 28) for place in places], **slant)
    ax.set_xlim(-0.5, len(places) - 0.5)
    tally = listing(f"{n} {name}" for name, n in troubled["status"].value_counts().items())
    title = f"{len(troubled)} of the {counted(len(view.all_cells), 'cell')} need a look: {tally}"
    caption = "The status of each cell, for the models that have any problem."
    caption += style.cut_note(len(models), len(every))
    caption += style.cut_note(len(places), len(every_place))
    return style.finish(figure, title, caption, style.data_of(cells, "reason"), legend)
