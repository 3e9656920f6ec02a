"""What each performance mode does to a device's speed."""

import numpy as np
import pandas as pd
import seaborn as sns

from npubench.analysis.view import View
from npubench.analysis.words import number
from npubench.report.figures import style
from npubench.report.figures.style import Drawn


def modes(view: View) -> Drawn | None:
    parts = []
    for _, rows in view.timed.groupby("device", sort=False):
        first = rows["mode"].iloc[0]
        base = rows[rows["mode"] == first].set_index("model")["latency_ms"]
        others = rows[rows["mode"] != first]
        ratio = others["model"].map(base).astype(float) / others["latency_ms"]
        parts.append(others.assign(ratio=ratio, base=first).dropna(subset="ratio"))
    parts = [part for part in parts if not part.empty]
    if not parts:
        return None
    rows = pd.concat(parts)
    rows["row"] = rows["device"] + ": " + rows["mode"] + " against " + rows["base"]
    names = list(rows["row"].unique())
    schemes = list(rows["scheme"].unique())
    figure, (ax,) = style.canvas(0.7 + len(names) * (0.4 + 0.2 * len(schemes)))
    colours, markers = style.scheme_colours(view), style.markers(view.schemes)
    offset = 0.8 * ((rows["scheme"].map(schemes.index).astype(float) + 0.5) / len(schemes) - 0.5)
    rows["y"] = rows["row"].map(names.index).astype(float) + offset
    sns.scatterplot(
        rows,
        x="ratio",
        y="y",
        hue="scheme",
        style="scheme",
        palette=colours,
        markers=markers,
        s=45,
        linewidth=0,
        legend=False,
        ax=ax,
    )
    medians = rows.groupby("row", sort=False)["ratio"].median()
    positions = np.arange(len(names))
    ax.vlines(medians, positions - 0.45, positions + 0.45, color=style.INK, linewidth=1.5)
    ax.axvline(1, color=style.MUTED, linewidth=1)
    style.name_rows(ax, names)
    ax.set_yticklabels([name.replace(" against ", "\nagainst ") for name in names])
    ax.set(
        xlabel="Speed relative to the device's first mode (1 = the same)",
        ylabel="",
        xlim=(0, 1.1 * max(1, rows["ratio"].max())),
    )
    largest = rows[rows["row"] == np.log(medians).abs().idxmax()]
    one = largest.iloc[0]
    title = (
        f"On {one['device']}, mode {one['mode']} runs at {number(largest['ratio'].median(), 2)}x "
        f"the speed of {one['base']}"
    )
    if rows["latency_lo_ms"].isna().any():
        title = "One round can't rank the modes: these ratios may be noise"
    legend = [style.key(s, **style.dot(colours[s], markers[s], measured=True)) for s in schemes]
    legend.append(style.key("median", color=style.INK, marker="|", ms=12, mew=1.5))
    caption = "Ratios of measured medians, one mark per model. The scatter includes noise."
    return style.finish(figure, title, caption, legend)
