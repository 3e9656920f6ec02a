"""Ratios with their intervals: devices against the baseline, and modes against each other."""

from collections.abc import Mapping

import pandas as pd

from npubench.analysis import words
from npubench.analysis.prose import speed
from npubench.analysis.view import View
from npubench.analysis.words import listing, ratio
from npubench.config.scenarios import BACK_TO_BACK
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

# Two rounds can give an interval so wide that it would squeeze all else into a line.
_WIDEST = 3.0


def verdicts(view: View) -> Drawn | None:
    rows = view.verdicts[view.verdicts["ratio"].notna()]
    if rows.empty:
        return None
    rows = rows.assign(name=rows["label"].map(view.names.tag) + _scenario(rows), hue=rows["device"])
    base = listing(map(view.names.device, rows["baseline"]), 2)
    title = speed.verdict(view, rows.iloc[0])
    if len(rows) > 1:
        first = rows[rows["device"] == rows["device"].iloc[0]]
        ends = first.loc[[first["ratio"].idxmin(), first["ratio"].idxmax()]]
        span = words.span(*map(ratio, ends.itertuples()))
        device = view.names.device(first["device"].iloc[0], "The")
        title = f"{device} runs at {span} times the speed of {base}"
        if (first["verdict"] == "inconclusive").any():
            title = f"{speed.tally(view, first)} with {base}"
    what = "Each device's best set-up within the error gate, against the baseline's."
    return _forest(view, rows, style.device_colours(view), title, what, f"that of {base}")


def modes(view: View) -> Drawn | None:
    rows = view.in_focus(view.modes[view.modes["ratio"].notna()])
    if rows.empty:
        return None
    hue = rows["device"] + ": " + rows["mode"] + " against " + rows["baseline_mode"]
    name = rows["label"].map(view.names.tag) + " " + rows["scheme"] + _scenario(rows)
    rows = rows.assign(name=name, hue=hue)
    decided = rows[rows["verdict"].isin(["faster", "slower"])]
    title = "No mode is clearly faster or slower than another"
    if not decided.empty:
        # That more threads are faster is no news, so an accelerator's modes come first.
        news = decided[[bool(view.devices[name].accelerator) for name in decided["device"]]]
        decided = decided if news.empty else news
        extreme = decided.iloc[decided["ratio"].map(lambda r: max(r, 1 / r)).argmax()]
        base = extreme.copy()
        base["mode"] = extreme["baseline_mode"]
        place, model = view.names.place(extreme), view.names.model(extreme)
        usual = view.names.place(base)
        title = f"On {place}, {model} runs at {ratio(extreme)} times its speed on {usual}"
    what = "Each mode against the first that its device lists. tables/modes.csv has every model."
    return _forest(view, rows, style.colours_of(hue.unique()), title, what, "the first mode's")


def _forest(
    view: View, rows: pd.DataFrame, colours: Mapping[str, str], title: str, what: str, unit: str
) -> Drawn:
    every, hues = list(rows["name"].unique()), list(rows["hue"].unique())
    names = every[: style.MOST_ROWS]
    rows = rows[rows["name"].isin(names)]
    height = style.rows_height(len(names)) + 0.13 * len(names) * (len(hues) - 1)
    figure, (ax,) = style.canvas(height)
    markers, margin = style.markers(hues), 1 + view.study.same_within_pct / 100
    low = max(min(rows["ratio_lo"].min(), 0.9), min(rows["ratio"].min(), 1) / _WIDEST)
    high = min(max(rows["ratio_hi"].max(), 1.1), max(rows["ratio"].max(), 1) * _WIDEST)
    if rows["ratio_lo"].isna().any():
        low, high = min(rows["ratio"].min(), 1) / 1.5, max(rows["ratio"].max(), 1) * 1.5
    band = ax.axvspan(1 / margin, margin, color="#dfe3e8", linewidth=0)
    band.set_label(f" the same, within {view.study.same_within_pct:g}%")
    ax.axvline(1, color=style.MUTED, linewidth=1)
    legend = []
    for hue, own in rows.groupby("hue", sort=False):
        y = own["name"].map(names.index) + style.dodge(hue, hues, 0.7)
        look = style.dot(colours[hue], markers[hue], measured=True)
        for unsure, marks in own.groupby(own["verdict"] == "inconclusive"):
            fade = 0.35 if unsure else 1
            ends = marks["ratio_lo"], marks["ratio_hi"]
            ax.hlines(y[marks.index], *ends, color=colours[hue], alpha=fade, linewidth=1.6)
            ax.plot(marks["ratio"], y[marks.index], alpha=fade, **look)
        legend.append(style.key(hue, **look))
    ax.set(xlim=(low / 1.05, high * 1.05), xlabel=f"Measured speed, with {unit} as 1")
    log_axis(ax, "x", least_span=1)
    style.name_rows(ax, names)
    caption = f"{what} Lines are 95% intervals, and faded marks are inconclusive."
    caption += style.cut_note(len(names), len(every))
    data = rows.drop(columns=["name", "hue", "doubted"])
    return style.finish(figure, title, caption, data, [*legend, band])


def _scenario(rows: pd.DataFrame) -> pd.Series:
    return rows["scenario"].map(lambda way: "" if way == BACK_TO_BACK else f", {way}")
