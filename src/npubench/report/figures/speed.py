"""Throughput along a sweep, and latency by workload. Estimates get panels of their own."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
from matplotlib.lines import Line2D

from npubench.analysis.columns import LATENCY
from npubench.analysis.names import chip_title
from npubench.analysis.sweeps import SizeSweep
from npubench.analysis.view import View
from npubench.analysis.words import counted, estimate, listing, rate, span
from npubench.analysis.words import latency as rounded
from npubench.report.figures import style
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

_MOST_SIDE_BY_SIDE, _FAR_APART = 12, 10


@dataclass(frozen=True)
class Panel:
    title: str
    measured: bool
    # Their column `ms` holds the time to draw.
    rows: pd.DataFrame


def throughput(view: View, sweep: SizeSweep) -> Drawn | None:
    # A log axis has no place for a size of 0, such as an empty cache.
    name, sizes = sweep.name, {label: size for label, size in sweep.sizes.items() if size > 0}
    cells = view.single_runs
    cells = cells[cells["label"].isin(sizes) & (cells["macs"].fillna(0) > 0)]
    cells = cells.assign(size=cells["label"].map(sizes), mops=cells["macs"].astype(float) * 2e-6)
    panels = list(panels_of(cells))
    every, panels = len(panels), panels[: style.MOST_PANELS]
    if not panels:
        return None
    figure, axes = style.canvas(3.0, len(panels))
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    ticks = _spaced(sorted(sizes.values()))
    rates = [p.rows["mops"] / p.rows["ms"] for p in panels if p.measured]
    top = max((own.max() for own in rates), default=0)
    # The measured panels share a scale, on which a much slower device must not lie flat.
    far_apart = any(own.max() * _FAR_APART < top for own in rates)
    for panel, ax in zip(panels, axes, strict=True):
        rows = panel.rows.assign(rate=panel.rows["mops"] / panel.rows["ms"]).sort_values("size")
        # Nudged apart, so that schemes with the same values don't hide each other.
        nudge = rows["scheme"].map(view.schemes.index).astype(float) / len(view.schemes) - 0.42
        rows["size"] = rows["size"] * (max(sizes.values()) / min(sizes.values())) ** (0.07 * nudge)
        for scheme, line in rows.groupby("scheme", sort=False):
            look = style.dot(colours[scheme], markers[scheme], measured=panel.measured)
            look["ls"] = "-" if panel.measured else "--"
            ax.plot(line["size"], line["rate"], **look)
            if panel.measured:
                ends = line["mops"] / line["latency_hi_ms"], line["mops"] / line["latency_lo_ms"]
                ax.vlines(line["size"], *ends, color=colours[scheme], alpha=0.45)
        wrong = rows[rows["status"] == "inaccurate"]
        ax.plot(wrong["size"], wrong["rate"], **style.FAILS_GATE)
        ax.set_xscale("log")
        ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        ax.minorticks_off()
        ax.set_xlabel(name)
        if not panel.measured:
            ax.set_ylabel("Estimated GOPS (log scale)")
            log_axis(ax, "y")
        elif far_apart:
            ax.set(ylim=(min(map(min, rates)) / 1.5, 1.5 * top), ylabel="Measured GOPS (log scale)")
            log_axis(ax, "y")
        else:
            ax.set(ylim=(0, 1.35 * top), ylabel="Measured GOPS")
        style.head(ax, style.wrapped(panel.title, len(panels)), measured=panel.measured)
    what, trusted = view.names.title(sweep.middle), view.eligible(cells)
    title = f"Throughput of {what} against {name}"
    if not (timed := trusted.dropna(subset="gops")).empty:
        best = timed.loc[timed["gops"].idxmax()]
        title = (
            f"On {view.names.place(best)}, {what} peaks at a measured {rate(best)} GOPS, "
            f"{view.names.scheme(best)} at {name}={sizes[best['label']]}"
        )
    elif (guessed := trusted.dropna(subset="estimate_ms"))["backend"].nunique() == 1:
        best = guessed.loc[(guessed["mops"] / guessed["estimate_ms"]).idxmax()]
        title = (
            f"By the compiler's estimate, {what} does best {view.names.scheme(best)} at "
            f"{name}={sizes[best['label']]}"
        )
    title += f" ({sweep.held})" if sweep.held and len(view.sweeps) > 1 else ""
    caption = _caption("GOPS are billions of operations a second", panels, cells)
    if len({panel.measured for panel in panels}) > 1:
        caption += " They have a logarithmic scale of their own."
    too_fast = cells.drop(view.credible(cells).index)
    if doubted := listing(map(view.names.cell, too_fast.itertuples()), 2):
        caption += f" Distrust {doubted}: less work takes as long or longer."
    if len(view.schemes) > 1:
        caption += f" Schemes are nudged apart along {name}."
    data = _data(panels, "gops", "macs")
    data.insert(1, f"param_{name}" if name in data else name, data["label"].map(sizes))
    looks = {scheme: (colours[scheme], markers[scheme]) for scheme in view.schemes}
    legend = _legend(looks, "scheme", panels)
    return style.finish(figure, title, caption + style.cut_note(len(panels), every), data, legend)


def latency(view: View) -> Drawn | None:
    """Time per run, for the workloads that no throughput figure shows."""
    swept = ~view.single_runs["label"].isin(view.unswept)
    asked = view.single_runs[~(swept & (view.single_runs["macs"].fillna(0) > 0))]
    cells = asked.dropna(subset="ms")
    every = list(cells["label"].unique())
    labels = every[: style.MOST_ROWS]
    cells = cells[cells["label"].isin(labels)]
    panels = list(panels_of(cells))
    if cells[["latency_ms", "estimate_ms"]].count().max() < 2:
        return None
    # With one scheme there is room to set the devices side by side, on one scale.
    by_device = cells["scheme"].nunique() == 1 and 1 < len(panels) <= _MOST_SIDE_BY_SIDE
    by_device &= cells.dropna(subset="estimate_ms")["backend"].nunique() <= 1
    hue = "series" if by_device else "scheme"
    hues = list(cells[hue].unique())
    if by_device:
        panels = list(_pooled(panels))
        devices = cells.drop_duplicates("series").set_index("series")["device"]
        colours, markers = devices.map(style.device_colours(view)).to_dict(), style.markers(hues)
    else:
        colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    all_panels, panels = len(panels), panels[: style.MOST_PANELS]
    height = style.rows_height(len(labels)) + 0.09 * len(labels) * (len(hues) - 1) + 0.4
    tags = [view.names.tag(label) for label in labels]
    beside = min(max(map(len, tags)), 52) / 32
    figure, axes = style.canvas(height, len(panels), beside=beside, sharey=True)
    first = None
    for panel, ax in zip(panels, axes, strict=True):
        for name, rows in panel.rows.groupby(hue, sort=False):
            y = rows["label"].map(labels.index).astype(float) + style.dodge(name, hues, 0.7)
            look = style.dot(colours[name], markers[name], measured=panel.measured)
            ax.plot(rows["ms"], y, **look)
            if panel.measured:
                ends = rows["latency_lo_ms"], rows["latency_hi_ms"]
                ax.hlines(y, *ends, color=colours[name], alpha=0.45)
            wrong = rows["status"] == "inaccurate"
            ax.plot(rows["ms"][wrong], y[wrong], **style.FAILS_GATE)
        if panel.measured:
            ax.sharex(first := first or ax)
        own_scale = " (own scale)" if len(panels) > 1 else ""
        ax.set_xlabel("Measured ms per run" if panel.measured else f"Estimated ms{own_scale}")
        style.head(ax, style.wrapped(panel.title, len(panels), beside), measured=panel.measured)
        for boundary in range(1, len(labels)):
            ax.axhline(boundary - 0.5, color="#e6e9ec", linewidth=0.6)
    times = cells["latency_ms"].dropna()
    for ax in axes:
        log_axis(ax, "x")
        style.name_rows(ax, tags)
    if first:
        # Let a very wide interval run off the edge, or it would squeeze everything else.
        low, high = first.get_xlim()
        first.set_xlim(max(low, times.min() / 4), min(high, times.max() * 4))
    title = _latency_title(view, cells)
    what = f"Time per run in {cells['scheme'].iloc[0]}" if by_device else "Time per run"
    caption = _caption(what, panels, asked) + style.cut_note(len(labels), len(every))
    caption += style.cut_note(len(panels), all_panels)
    legend = _legend({name: (colours[name], markers[name]) for name in hues}, hue, panels)
    return style.finish(figure, title, caption, _data(panels), legend)


def _latency_title(view: View, cells: pd.DataFrame) -> str:
    measured = cells["latency_ms"].notna().any()
    column = "latency_ms" if measured else "estimate_ms"
    rows = view.eligible(cells).dropna(subset=column).sort_values(column)
    if rows.empty:
        return "No set-up with a time can be trusted"
    ends = rows.iloc[[0, -1]].itertuples()
    times = span(*(rounded(row) if measured else estimate(row.estimate_ms) for row in ends))
    first = view.best(rows)
    best = view.names.cell(first) if rows["series"].nunique() > 1 else view.names.model(first)
    if len(rows) == 1:
        time = style.time_text(first)
        return f"Only {view.names.model_in_full(first)} can be trusted, and it takes {time}"
    what = listing(map(view.names.workload, rows["label"]), 3)
    how = "A measured run takes" if measured else "Not measured: the compiler estimates"
    # Two vendors' compilers don't estimate in the same way.
    comparable = rows["work"].nunique() == 1 and (measured or rows["backend"].nunique() == 1)
    fastest = f", and the best is {best}" if comparable else f" for {what}"
    return f"{how} {times} ms{fastest}"


def panels_of(cells: pd.DataFrame) -> Iterator[Panel]:
    for series, rows in cells[cells["latency_ms"].notna()].groupby("series", sort=False):
        yield Panel(f"{series}\nmeasured", True, rows.assign(ms=rows["latency_ms"]))
    for device, rows in cells[cells["estimate_ms"].notna()].groupby("series", sort=False):
        chip = chip_title(rows["estimate_for"].iloc[0])
        title = f"{device}: not measured\nestimate for {chip}"
        yield Panel(title, False, rows.assign(ms=rows["estimate_ms"]))


def _pooled(panels: list[Panel]) -> Iterator[Panel]:
    for measured, title in ((True, "measured"), (False, "not measured: compilers' estimates")):
        if rows := [panel.rows for panel in panels if panel.measured == measured]:
            yield Panel(title, measured, pd.concat(rows))


def _spaced(sizes: list[int]) -> list[int]:
    """The sizes whose labels won't touch on a log axis."""
    least = (sizes[-1] / sizes[0]) ** (len(f"{sizes[-1]:,}") / 24)
    kept = sizes[:1]
    for size in sizes:
        if size / kept[-1] >= least:
            kept.append(size)
    return kept


def _data(panels: list[Panel], *more: str) -> pd.DataFrame:
    times = *LATENCY, "estimate_ms", "estimate_for"
    return style.data_of(pd.concat(panel.rows for panel in panels), *times, *more)


def _legend(looks: dict[str, tuple[str, str]], hue: str, panels: list[Panel]) -> list[Line2D]:
    rows = pd.concat(panel.rows for panel in panels)
    keys = [
        style.key(name, **style.dot(*look, measured=bool(own["latency_ms"].notna().any())))
        for name, look in looks.items()
        if not (own := rows[rows[hue] == name]).empty
    ]
    wrong = (rows["status"] == "inaccurate").any()
    return [*keys, style.key("fails the error gate", **style.FAILS_GATE)] if wrong else keys


def _caption(what: str, panels: list[Panel], cells: pd.DataFrame) -> str:
    text = f"{what}."
    if any(panel.measured for panel in panels):
        text += " Filled marks are measured medians, with 95% intervals across rounds."
    if not all(panel.measured for panel in panels):
        text += " Hollow marks are the compiler's estimates, for ranking set-ups only."
    if absent := int(cells["ms"].isna().sum()):
        text += f" Not drawn: {counted(absent, 'cell')} with neither a time nor an estimate."
    return text
