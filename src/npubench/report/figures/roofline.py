"""Each cell under its device's ceilings."""

import numpy as np
import pandas as pd

from npubench.analysis import ceilings, words
from npubench.analysis.view import View
from npubench.analysis.words import number
from npubench.report.figures import style
from npubench.report.figures.speed import panels_of
from npubench.report.figures.style import Drawn
from npubench.report.figures.ticks import log_axis

_MOST_PANELS = 6


def roofline(view: View) -> Drawn | None:
    cells = view.credible(view.all_cells).astype({"macs": float, "least_bytes": float})
    cells = cells[(cells["macs"] > 0) & (cells["least_bytes"] > 0)]
    cells = cells[cells["status"].isin(["ok", "unchecked"])]
    roofed = [
        (panel, ceiling)
        for panel in panels_of(cells[cells["series"].isin(view.cells["series"])])
        if (ceiling := ceilings.of(view.study, panel.rows["result"].iloc[0]))
        and ceiling.gops
        and ceiling.gb_per_s
    ][:_MOST_PANELS]
    if not roofed:
        return None
    precisions = list(dict.fromkeys(name for _, ceiling in roofed for name in ceiling.gops))
    colours, markers = style.colours_of(precisions), style.markers(precisions)
    figure, axes = style.canvas(3.3, len(roofed))
    reached, shown = [], []
    for (panel, ceiling), ax in zip(roofed, axes, strict=True):
        rows = panel.rows[panel.rows["precision"].isin(list(ceiling.gops))]
        intensity, rate = 2 * rows["macs"] / rows["least_bytes"], 2e-6 * rows["macs"] / rows["ms"]
        data = style.data_of(rows, "precision", "macs", "latency_ms", "estimate_ms")
        peaks, bandwidth = rows["precision"].map(ceiling.gops), ceiling.gb_per_s or 0
        data = data.assign(operations_per_byte=intensity, roof_gops=peaks, roof_gb_per_s=bandwidth)
        shown.append(data)
        span = [*intensity, *(gops / bandwidth for gops in ceiling.gops.values())]
        x = np.geomspace(min(span) / 3, max(span) * 2, 200)
        for name, gops in ceiling.gops.items():
            roof = np.minimum(gops, bandwidth * x)
            ax.plot(x, roof, "-" if panel.measured else "--", color=colours[name], linewidth=1.2)
            own = rows["precision"] == name
            look = style.dot(colours[name], markers[name], measured=panel.measured)
            ax.plot(intensity[own], rate[own], **look)
            if panel.measured:
                reached += list(rate[own] / np.minimum(gops, bandwidth * intensity[own]))
        log_axis(ax, "x")
        log_axis(ax, "y")
        ax.set(xlabel="Operations per byte", ylabel="GOPS" if panel.measured else "Estimated GOPS")
        style.head(ax, style.wrapped(panel.title, len(roofed)), measured=panel.measured)
    title = "Estimates under the estimated ceilings: nothing here was measured"
    if reached:
        span_pct = words.span(*(number(100 * f(reached), 2) for f in (min, max)))
        title = f"Measured cells reach {span_pct}% of their device's roofline"
    measured = any(panel.measured for panel, _ in roofed)
    looks = {name: style.dot(colours[name], markers[name], measured=measured) for name in colours}
    legend = [style.key(f"computed in {name}", **look) for name, look in looks.items()]
    caption = (
        "Lines are the most that the ceiling study reached in each precision; marks are cells. "
        "Bytes are those of a model's inputs, outputs and weights."
    )
    return style.finish(figure, title, caption, pd.concat(shown), legend)
