"""The figures that a study describes for itself, under `report.figures`."""

import contextlib
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from pandas.api.types import is_float, is_integer

from npubench.analysis.columns import COLUMNS, REAL, Column
from npubench.analysis.view import View
from npubench.analysis.words import counted, listing, number, text
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

_CELL = ("workload", "scheme", "device", "mode", "scenario")
_MOST_HUES, _MOST_TICKS = 12, 40
# Matplotlib would move a power of ten to the end of the axis, where it is easily missed.
_PLAIN = "{x:,.7g}"


def own(view: View, asked: Mapping[str, Any]) -> Drawn | None:
    x, y, hue, facets = asked["x"], asked["y"], asked.get("hue"), asked.get("facets", [])
    # A ladder's steps differ in settings that the user's axes don't show.
    rows = pd.concat([view.summary.loc[view.swept.index], view.imported])
    for column, values in asked["filter"].items():
        rows = rows[rows[column].map(_word).str.lower().isin([value.lower() for value in values])]
    placed = rows.dropna(subset=x)
    rows = placed.dropna(subset=y)
    # A gap in a line, and not a device that has no such number at all.
    gaps = placed["device"].isin(rows["device"]).sum() - len(rows)
    if rows.empty:
        return None
    if x in view.parameters:
        # A fraction is stored as text.
        with contextlib.suppress(ValueError):
            rows[x] = pd.to_numeric(rows[x])
    numeric = all(is_integer(value) or is_float(value) for value in rows[x])
    ticks = [] if numeric else list(rows[x].map(_word).unique())
    rows = rows[rows[x].map(_word).isin(ticks[:_MOST_TICKS])] if ticks else rows
    across, up = _column(view, x), _column(view, y)
    (x_label, x_unit), (y_label, y_unit) = across.axis, up.axis
    planned = across.planned or up.planned
    marks = pd.DataFrame(
        {
            "x": rows[x].astype(float) / x_unit if numeric else rows[x].map(_word).map(ticks.index),
            "y": rows[y].astype(float) / y_unit,
            "hue": _hues(view, rows, hue) if hue else "",
            "panel": _joined(rows, facets, named=True),
            # A line joins only cells that differ in x alone.
            "line": _joined(rows, [c for c in (*_CELL, *view.parameters) if c != x], named=False),
            "measured": (rows["evidence"] == "measured") & (not planned),
            "wrong": rows["status"] == "inaccurate",
            "low": rows["latency_lo_ms"] if y == "latency_ms" else float("nan"),
            "high": rows["latency_hi_ms"] if y == "latency_ms" else float("nan"),
        }
    )
    every_hue, every_panel = (list(marks[name].unique()) for name in ("hue", "panel"))
    hues, panels = every_hue[:_MOST_HUES], every_panel[: style.MOST_PANELS]
    marks = marks[marks["hue"].isin(hues) & marks["panel"].isin(panels)]
    panels = list(marks["panel"].unique())
    known = {"device": style.device_colours(view), "scheme": style.scheme_colours(view)}
    colours, markers = style.colours_of(hues) | known.get(hue or "", {}), style.markers(hues)
    figure, axes = style.canvas(3.0 + (0.8 if ticks else 0), len(panels), sharex=True, sharey=True)
    unmeasured = "not measured here" if any(rows["evidence"] == "imported") else "not measured"
    for panel, ax in zip(panels, axes, strict=True):
        shown = marks[marks["panel"] == panel]
        for (name, _, measured), line in shown.groupby(["hue", "line", "measured"], sort=False):
            line = line.sort_values("x")
            at = line["x"] + (style.dodge(name, hues, 0.6) if ticks else 0)
            look = style.dot(colours[name], markers[name], measured=measured)
            if not ticks:
                look["ls"] = "-" if measured else "--"
            ax.plot(at, line["y"], **look)
            ax.plot(at[line["wrong"]], line["y"][line["wrong"]], **style.FAILS_GATE)
            ax.vlines(at, line["low"], line["high"], color=colours[name], alpha=0.45)
        ax.tick_params(labelbottom=True)
        note = "" if shown["measured"].any() else f"\n({unmeasured})"
        ax.set_xlabel(asked.get("x_label") or x_label)
        ax.set_ylabel((asked.get("y_label") or y_label) + note)
        style.head(ax, style.wrapped(panel, len(panels)), measured=bool(shown["measured"].any()))
    for ax in axes:
        _scale(ax, marks, ticks[:_MOST_TICKS], asked)
    legend = [
        style.key(name, **style.dot(colours[name], markers[name], measured=any(own["measured"])))
        for name, own in marks.groupby("hue", sort=False)
        if hue
    ]
    if marks["wrong"].any():
        legend.append(style.key("fails the error gate", **style.FAILS_GATE))
    caption = "Each mark is a cell."
    if gaps:
        caption += f" Not drawn: {counted(gaps, 'cell')} with no {y}."
    if not marks["measured"].all():
        hollow = style.dot(style.MUTED, "o", measured=False)
        legend.append(style.key("hollow: not measured", **hollow))
        caption += " Hollow marks come from an emulator, a compiler, a prediction or someone else."
    if marks["low"].notna().any():
        caption += " Lines through the marks are 95% intervals."
    caption += style.cut_note(len(hues), len(every_hue))
    caption += style.cut_note(len(panels), len(every_panel))
    caption += style.cut_note(_MOST_TICKS, len(ticks))
    kept = dict.fromkeys(["label", *_CELL[1:], "evidence", x, y, *filter(None, [hue]), *facets])
    data = rows.loc[marks.index, sorted(kept, key=lambda name: name == "compile_mode")]
    title = asked.get("title") or _title(view, rows.loc[marks.index], across, up, hue)
    return style.finish(figure, title, caption, data, legend)


def _column(view: View, name: str) -> Column:
    """A parameter has no unit, and goes by its own name."""
    if name in view.parameters:
        return Column(name, REAL, name.removeprefix("param_"), "")
    return COLUMNS[name]


def _hues(view: View, rows: pd.DataFrame, hue: str) -> pd.Series:
    """A bare number would not say what it is."""
    column = _column(view, hue)
    if hue in view.parameters:
        return rows[hue].map(lambda value: f"{column.subject}={_word(value)}")
    if not column.numeric:
        return rows[hue].map(_word)
    return rows[hue].map(
        lambda value: f"{column.axis[0]}: {number(value / column.axis[1]) or 'none'}"
    )


def _title(view: View, rows: pd.DataFrame, across: Column, up: Column, hue: str | None) -> str:
    def lower(column: Column) -> str:
        """Not a parameter's name, nor an abbreviation."""
        words = column.subject
        is_word = column.name in COLUMNS and words[1:2].islower()
        return words[0].lower() + words[1:] if is_word else words

    own = rows[rows["evidence"] != "imported"]
    subject = f" of {listing(map(view.names.title, own['label']), 2)}" if len(own) else ""
    coloured = f", by {lower(_column(view, hue))}" if hue else ""
    return f"{up.subject}{subject} against {lower(across)}{coloured}"


def _scale(ax: Axes, marks: pd.DataFrame, ticks: list[str], asked: Mapping[str, Any]) -> None:
    if ticks:
        names = [style.shorten(tick, 24) for tick in ticks]
        upright = {"rotation": 90} if len(ticks) > 8 else {"rotation": 30, "ha": "right"}
        ax.set_xticks(range(len(ticks)), names, **upright)
        ax.set_xlim(-0.5, len(ticks) - 0.5)
    elif asked["log_x"] and marks["x"].min() > 0:
        log_axis(ax, "x")
    else:
        ax.xaxis.set_major_formatter(_PLAIN)
    if asked["log_y"] and marks["y"].min() > 0:
        log_axis(ax, "y")
        return
    ax.yaxis.set_major_formatter(_PLAIN)
    if marks["y"].min() >= 0:
        ax.set_ylim(0, 1.08 * (marks[["y", "high"]].max(axis=None) or 1))


def _word(value: Any) -> str:
    return text(value) or "none"


def _joined(rows: pd.DataFrame, names: list[str], *, named: bool) -> list[str]:
    return [
        ", ".join(f"{name}={_word(row[name])}" if named else _word(row[name]) for name in names)
        for row in rows.to_dict("records")
    ]
