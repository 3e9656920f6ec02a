"""What the way of calling a model does to its time, and how that moves in a long run."""

import statistics

import pandas as pd

from npubench.analysis import latency, timing_warnings
from npubench.analysis.columns import LATENCY
from npubench.analysis.view import View
from npubench.analysis.words import latency as rounded
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis
from npubench.store.labels import device_label

_MOST_PANELS = 9


def scenarios(view: View) -> Drawn | None:
    cells = view.in_focus(view.credible(view.scenarios))
    if cells.empty:
        return None
    cells = cells.assign(place=[device_label(r.cell, scenario=False) for r in cells["result"]])
    ways, every = list(cells["scenario"].unique()), list(cells["model"].unique())
    places, models = list(cells["place"].unique()), every[:_MOST_PANELS]
    height = style.rows_height(len(ways)) + 0.1 * len(ways) * (len(places) - 1) + 0.3
    figure, axes = style.canvas(height, len(models), beside=0.3, sharey=True)
    colours, markers = style.device_colours(view), style.markers(places)
    legend = {}
    for model, ax in zip(models, axes, strict=True):
        for place, rows in cells[cells["model"] == model].groupby("place", sort=False):
            y = rows["scenario"].map(ways.index) + style.dodge(place, places, 0.6)
            colour = colours[rows["device"].iloc[0]]
            look = style.dot(colour, markers[place], measured=True)
            ax.plot(rows["latency_ms"], y, **look)
            ax.hlines(y, rows["latency_lo_ms"], rows["latency_hi_ms"], color=colour, alpha=0.45)
            legend[place] = style.key(place, **look)
        ax.set_xlabel("Measured ms for one request")
        style.head(ax, style.wrapped(model, len(models), 0.3), measured=True)
        log_axis(ax, "x")
        style.name_rows(ax, ways)
    groups = cells.groupby(["model", "place"], sort=False)["latency_ms"]
    spread = cells["latency_ms"] / groups.transform("min")
    worst = cells.loc[spread.idxmax()]
    best = cells.loc[groups.idxmin()[worst["model"], worst["place"]]]
    title = (
        f"One run of {view.names.check(worst)} takes {rounded(best)} ms in the scenario "
        f"{best['scenario']}, and {rounded(worst)} ms in {worst['scenario']}"
    )
    caption = "Measured medians by scenario, with 95% intervals across rounds."
    if any(way.startswith("pipelined") for way in ways):
        caption += " A pipelined request waits for the others: see runs_per_s for the throughput."
    caption += style.cut_note(len(models), len(every))
    data = style.data_of(cells[cells["model"].isin(models)], *LATENCY, "runs_per_s")
    return style.finish(figure, title, caption, data, list(legend.values()))


def sustained(view: View) -> Drawn | None:
    timed = view.swept[view.swept["latency_ms"].notna()]
    every = timed[timed["scenario"].map(lambda way: way.startswith("sustained")).astype(bool)]
    cells = every.head(_MOST_PANELS)
    if cells.empty:
        return None
    figure, axes = style.canvas(2.4, len(cells))
    colours, changes = style.device_colours(view), {}
    points: list[tuple[str, str, int, float, float]] = []
    for row, ax in zip(cells.itertuples(), axes, strict=True):
        result, top = row.result, 0.0
        for count, round_ in enumerate(result.rounds, 1):
            medians = latency.slice_medians_ms(round_)
            ax.plot(round_.turn_ends_s, medians, color=colours[row.device], alpha=0.6, linewidth=1)
            for at_s, ms in zip(round_.turn_ends_s, medians, strict=True):
                points.append((row.model, row.series, count, at_s, ms))
            top = max(top, *medians)
        place = device_label(result.cell, scenario=False)
        ax.set(xlabel="Seconds", ylabel="Measured ms per run", ylim=(0, 1.1 * top), xlim=(0, None))
        style.head(ax, style.wrapped(f"{row.model}\n{place}", len(cells)), measured=True)
        if slowdowns := list(filter(None, map(timing_warnings.slowdown, result.rounds))):
            changes[f"{row.model} on {place}"] = statistics.median(slowdowns)
    title = "Time per run under a sustained load"
    if changes:
        name = max(changes, key=changes.__getitem__)
        title = (
            f"Under a sustained load the time rises by at most {max(changes[name] - 1, 0):.0%} "
            f"from the first third to the last ({name})"
        )
    caption = "One line for each round. Each point is the median of a 120th of the round."
    data = pd.DataFrame(points, columns=["model", "device", "round", "at_s", "time_ms"])
    return style.finish(figure, title, caption + style.cut_note(len(cells), len(every)), data)
