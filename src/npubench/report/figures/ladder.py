"""The ladder, step by step, above any imported times."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes

from npubench.analysis.columns import COLUMNS, LATENCY
from npubench.analysis.names import chip_title
from npubench.analysis.prose.ladder import claim, climb_of, published, shown_ms
from npubench.analysis.summary import demands
from npubench.analysis.view import View
from npubench.analysis.words import number
from npubench.backends.catalog import CHIPS
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

_MOST_IMPORTED, _ROOM_FOR_NOTES = 8, 0.8
# A time is written after its interval, unless that reaches further than this factor.
_FURTHEST = 2
_NOTABLE_SPILL = 0.1


def ladder(view: View) -> Drawn | None:
    steps = view.ladder.reset_index(drop=True)
    known = steps.dropna(subset="ms")
    if known.empty:
        return None
    imported = published(view).head(_MOST_IMPORTED)
    heights = [0.7 + 0.36 * len(steps), *([0.6 + 0.3 * len(imported)] if len(imported) else [])]
    figure = style.blank(1.0 + sum(heights))
    axes = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    ax = axes[0]
    measured = bool(known["latency_ms"].notna().all())
    # The steps may each have their own settings of one device, which keeps its colour.
    same = view.all_cells[view.all_cells["family"] == known["family"].iloc[0]]
    colour = style.device_colours(view)[same["device"].iloc[0]]
    look = style.dot(colour, "o", measured=measured)
    ax.plot(known["ms"], known.index, **look)
    ax.hlines(known.index, known["latency_lo_ms"], known["latency_hi_ms"], colour, lw=4, alpha=0.45)
    names = steps["step"].where(steps["status"] != "inaccurate", steps["step"] + " (inaccurate)")
    names = names.where(
        view.ladder.index.isin(view.credible(view.ladder).index), names + " (doubtful)"
    )
    texts = [f"{shown_ms(step)} ms" for step in steps.itertuples()]
    for step in (spilling := steps[_spills(steps)]).itertuples():
        texts[step.Index] += f", spills {number(step.spill_bytes / 1e6)} MB"
    ends = steps["latency_hi_ms"].clip(upper=_FURTHEST * steps["ms"]).fillna(steps["ms"])
    chip, own = next(iter(known["estimate_for"].dropna()), None), known["chip"].iloc[0]
    heading = "Measured" if measured else f"Not measured: estimates for the {chip_title(chip)}"
    if not measured and own in CHIPS and own != chip:
        heading += f", which stands in for the {chip_title(own)}"
    style.head(ax, style.wrapped(heading, 1, 1.1), measured=measured)
    _finish_rows(ax, list(names), ends, texts, list(map(demands, steps["result"])))
    ax.set_xlabel(f"{'Measured' if measured else 'Estimated'} ms per run (log scale)")
    caption = "Each step keeps the changes above it."
    if style.room() >= _ROOM_FOR_NOTES:
        caption += " Grey text is what a step newly asks of the application."
    if len(spilling):
        caption += " A spill is data that the compiler plans to put in main memory and read back."
    if not measured:
        caption += " Estimates rank set-ups but don't predict times."
        caption += " They don't change with the mode, or with where the buffers are kept."
    if len(imported):
        theirs = imported["imported_ms"]
        axes[1].plot(theirs, range(len(imported)), **style.dot(style.MUTED, "D", measured=False))
        names = imported["device"] + ", " + imported["scheme"].fillna(imported["workload"])
        texts = list(theirs.map(COLUMNS["imported_ms"].quantity.format) + " ms")
        heading = "Other people's measurements of the same work"
        style.head(axes[1], style.wrapped(heading, 1, 1.1), measured=False)
        _finish_rows(axes[1], list(names), theirs, texts, [[]] * len(imported))
        axes[1].set_xlabel("Their ms per run")
        if measured:
            axes[1].sharex(ax)
        else:
            # A scale of its own, since an estimate can't be set against a time.
            axes[1].set_xlim(theirs.min() / 1.5, theirs.max() * 2)
            axes[1].set_xlabel("Their ms per run (own scale)")
            log_axis(axes[1], "x")
            caption += " Don't compare the two panels."
    times = pd.concat([known["ms"], imported["imported_ms"]]) if measured else known["ms"]
    left = times.min() / 1.5
    ax.hlines(known.index, left, known["ms"], colour, "-" if measured else "--", zorder=1, lw=1)
    ax.set_xlim(left, max(times.max(), ends.max()) * (30 if len(spilling) else 2.8))
    log_axis(ax, "x")
    values = "step", *LATENCY, "estimate_ms", "imported_ms", "demands", "spill_bytes"
    data = style.data_of(pd.concat([steps, imported]), *values)
    title = "Fewer than two steps of the ladder can be compared"
    if climb := climb_of(view):
        title = claim(climb)
    return style.finish(figure, title, caption, data)


def _spills(steps: pd.DataFrame) -> pd.Series:
    """Where spills are a notable part of the memory traffic."""
    traffic = steps["read_bytes"] + steps["write_bytes"]
    return (steps["spill_bytes"] > _NOTABLE_SPILL * traffic).fillna(False)


def _finish_rows(
    ax: Axes, names: list[str], times: pd.Series, texts: list[str], needs: list[list[str]]
) -> None:
    style.name_rows(ax, names)
    asked: set[str] = set()
    backing = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "pad": 1}
    for row, (ms, own) in enumerate(zip(times, needs, strict=True)):
        new = [need for need in own if need not in asked]
        asked.update(new)
        if pd.notna(ms):
            ax.annotate(
                texts[row],
                (ms, row),
                (9, 0),
                textcoords="offset points",
                va="center",
                bbox=backing,
            )
        note = textwrap.fill("; ".join(new), 26) if pd.notna(ms) else "no time; see the table"
        if style.room() >= _ROOM_FOR_NOTES:
            margin = ax.get_yaxis_transform()
            ax.text(1.015, row, note, transform=margin, va="center", color="#5c6570", size="small")
