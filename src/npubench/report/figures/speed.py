"""Throughput along a sweep, and latency by workload. Estimates get panels of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist

from npubench.analysis.headlines import chip_title
from npubench.analysis.view import View
from npubench.analysis.words import number
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_FAILS_GATE: dict[str, Any] = {
    "color": "black",
    "marker": "x",
    "ms": 10,
    "mew": 1.0,
    "linestyle": "none",
}


@dataclass(frozen=True)
class Panel:
    title: str
    measured: bool
    # With the columns `ms`, `lo` and `hi`.
    rows: pd.DataFrame


def throughput(view: View) -> Drawn | None:
    if view.sweep is None:
        return None
    name, sizes = view.sweep
    cells = view.cells[view.cells["label"].isin(sizes) & (view.cells["macs"].fillna(0) > 0)]
    panels = list(
        panels_of(
            cells.assign(size=cells["label"].map(sizes), mops=cells["macs"].astype(float) * 2e-6)
        )
    )
    if not panels:
        return None
    figure, axes = style.canvas(3.0, len(panels))
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    top = max((p.rows["mops"] / p.rows["ms"]).max() if p.measured else 0 for p in panels)
    for panel, ax in zip(panels, axes, strict=True):
        rows = panel.rows.assign(rate=panel.rows["mops"] / panel.rows["ms"]).sort_values("size")
        # Nudged apart, so that schemes with the same figures don't hide each other.
        nudge = rows["scheme"].map(view.schemes.index).astype(float) / len(view.schemes) - 0.42
        rows["size"] = rows["size"] * (max(sizes.values()) / min(sizes.values())) ** (0.07 * nudge)
        for scheme, line in rows.groupby("scheme", sort=False):
            look = style.dot(colours[scheme], markers[scheme], measured=panel.measured)
            dashes = "-" if panel.measured else "--"
            sns.lineplot(line, x="size", y="rate", ax=ax, errorbar=None, linestyle=dashes, **look)
            if panel.measured:
                ends = line["mops"] / line["hi"], line["mops"] / line["lo"]
                ax.vlines(line["size"], *ends, color=colours[scheme], alpha=0.45)
        wrong = rows[rows["status"] == "inaccurate"]
        ax.plot(wrong["size"], wrong["rate"], **_FAILS_GATE)
        ax.set_xscale("log")
        ticks = sorted(sizes.values())[:: len(sizes) // 7 + 1]
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        ax.minorticks_off()
        ax.set(xlabel=name, ylabel="GOPS" if panel.measured else "Estimated GOPS (log scale)")
        if panel.measured:
            ax.set_ylim(0, 1.35 * top)
        else:
            style.log_axis(ax, "y")
        style.head(ax, panel.title, measured=panel.measured)
    title = f"Throughput against {name}"
    timed = cells[cells["gops"].notna() & (cells["status"] != "inaccurate")]
    if not timed.empty:
        best = timed.loc[timed["gops"].idxmax()]
        title = (
            f"Measured throughput peaks at {number(best['gops'])} GOPS: {best['scheme']} on "
            f"{best['series']} at {name}={sizes[best['label']]}"
        )
    caption = _caption("Throughput", panels) + f" Schemes are nudged apart along {name}."
    return style.finish(figure, title, caption, _legend(view, panels))


def latency(view: View) -> Drawn | None:
    """For the workloads that the throughput figure doesn't show."""
    swept = view.cells["label"].isin(view.sweep[1] if view.sweep else ())
    cells = view.cells[~(swept & (view.cells["macs"].fillna(0) > 0))]
    cells = cells[cells["latency_ms"].notna() | cells["estimate_ms"].notna()]
    every = list(cells["label"].unique())
    labels = every[: style.MOST_ROWS]
    panels = list(panels_of(cells[cells["label"].isin(labels)]))
    if not panels:
        return None
    schemes = list(cells["scheme"].unique())
    height = style.rows_height(len(labels)) + 0.09 * len(labels) * (len(schemes) - 1) + 0.3
    figure, axes = style.canvas(height, len(panels), sharey=True)
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    first = None
    for panel, ax in zip(panels, axes, strict=True):
        for scheme, rows in panel.rows.groupby("scheme", sort=False):
            offset = 0.7 * ((schemes.index(scheme) + 0.5) / len(schemes) - 0.5)
            y = rows["label"].map(labels.index).astype(float) + offset
            look = style.dot(colours[scheme], markers[scheme], measured=panel.measured)
            ax.plot(rows["ms"], y, linestyle="none", **look)
            if panel.measured:
                ax.hlines(y, rows["lo"], rows["hi"], color=colours[scheme], alpha=0.45)
            wrong = rows["status"] == "inaccurate"
            ax.plot(rows["ms"][wrong], y[wrong], **_FAILS_GATE)
        if panel.measured:
            ax.sharex(first := first or ax)
        ax.set_xlabel("ms per run" if panel.measured else "Estimated ms per run (own scale)")
        style.head(ax, panel.title, measured=panel.measured)
        for boundary in range(1, len(labels)):
            ax.axhline(boundary - 0.5, color="#e6e9ec", linewidth=0.6)
    for ax in axes:
        style.log_axis(ax, "x")
        style.name_rows(ax, labels)
    times = cells["latency_ms"].dropna()
    title = "No time was measured: these are the compiler's estimates"
    if not times.empty:
        span = dict.fromkeys(number(value) for value in (times.min(), times.max()))
        title = f"A measured run takes {' to '.join(span)} ms"
    caption = _caption("Time per run", panels) + style.cut_note(len(labels), len(every))
    return style.finish(figure, title, caption, _legend(view, panels))


def panels_of(cells: pd.DataFrame) -> Iterator[Panel]:
    for series, rows in cells[cells["latency_ms"].notna()].groupby("series", sort=False):
        times = rows.assign(
            ms=rows["latency_ms"], lo=rows["latency_lo_ms"], hi=rows["latency_hi_ms"]
        )
        yield Panel(f"{style.shorten(series, 36)}\nmeasured", True, times)
    for device, rows in cells[cells["estimate_ms"].notna()].groupby("device", sort=False):
        chip = chip_title(rows["estimate_for"].iloc[0])
        title = f"{style.shorten(device, 20)}: not measured\ncompiler's estimate for {chip}"
        yield Panel(title, False, rows.assign(ms=rows["estimate_ms"]))


def _legend(view: View, panels: list[Panel]) -> list[Artist]:
    rows = pd.concat(panel.rows for panel in panels)
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    measured = any(panel.measured for panel in panels)
    keys: list[Artist] = [
        style.key(scheme, **style.dot(colours[scheme], markers[scheme], measured=measured))
        for scheme in view.schemes
        if (rows["scheme"] == scheme).any()
    ]
    wrong = (rows["status"] == "inaccurate").any()
    return [*keys, style.key("fails the error gate", **_FAILS_GATE)] if wrong else keys


def _caption(what: str, panels: list[Panel]) -> str:
    text = f"{what} by scheme."
    if any(panel.measured for panel in panels):
        text += " Filled marks are measured medians, with 95% intervals across rounds."
    if not all(panel.measured for panel in panels):
        text += " Hollow marks are the compiler's estimates, for ranking set-ups only."
    return text
