"""Stacked bars: where the time goes, where the operators run, and what the compiler moves."""

from typing import Any

import pandas as pd
from matplotlib import ticker

from npubench.analysis.view import View
from npubench.analysis.words import counted, number
from npubench.models.graph.products import is_product
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_WORK = {
    "convolutions and matrix products": "#33415c",
    "other operators": "#a9b4c4",
    "conversion": "#DDAA33",
    "input and output": "#BB5566",
}
_TRAFFIC = ("read_bytes", "write_bytes", "spill_bytes", "fill_bytes", "least_bytes")


def time(view: View) -> Drawn | None:
    rows = view.in_focus(view.measured_profiles)
    if not rows["share_pct"].any():
        return None
    products, others, conversion, io = _WORK
    computing = rows["op_type"].map(lambda op_type: products if is_product(op_type) else others)
    rows = rows.assign(
        work=rows["kind"].map({"conversion": conversion, "io": io}).fillna(computing),
        bar=rows["label"] + " " + rows["scheme"] + " on " + rows["device"],
    )
    every = rows.pivot_table("share_pct", "bar", "work", aggfunc="sum", fill_value=0, sort=False)
    parts = every.head(style.MOST_ROWS)
    figure, (ax,) = style.canvas(style.rows_height(len(parts)))
    legend = style.stacked_bars(ax, parts, _WORK, [False] * len(parts))
    ax.set(xlim=(0, 100), xlabel=style.wrapped("Share of the profiled time, % (measured)", 1, 1.3))
    overhead = parts.reindex(columns=[conversion, io], fill_value=0).sum(axis=1)
    title = "In these, next to no time goes to converting or moving data"
    if overhead.max() >= 1:
        most = f"{overhead.max():.0f}% of the time ({overhead.idxmax()})"
        title = f"Of these, converting and moving data takes up to {most}"
    caption = "Per-operator profiles from real hardware, taken in runs that were not timed."
    data = parts.add_suffix(", %").rename_axis(index="cell", columns=None).reset_index()
    return style.finish(
        figure, title, caption + style.cut_note(len(parts), len(every)), data, legend
    )


def placement(view: View) -> Drawn | None:
    placed = view.placed
    if placed.empty:
        return None
    chosen = placed[(placed["cpu_ops"] > 0) | placed.index.isin(view.in_focus(placed).index)]
    rows = chosen.loc[
        chosen["cpu_ops"].eq(0).sort_values(kind="stable").index[: style.MOST_ROWS]
    ].sort_index()
    on_device = f"on the {view.accelerator}"
    counts = (
        rows[["device_ops", "cpu_ops"]].astype(float).set_axis([on_device, "on the CPU"], axis=1)
    )
    parts = (100 * counts.div(counts.sum(axis=1), axis=0)).set_axis(_names(rows))
    colours = style.device_colours(view)
    cpu = next((colours[n] for n, d in view.devices.items() if not d.accelerator), style.MUTED)
    figure, (ax,) = style.canvas(style.rows_height(len(rows)))
    hatched = list(rows["evidence"] != "measured")
    pieces = {on_device: colours[rows["device"].iloc[0]], "on the CPU": cpu}
    legend = style.stacked_bars(ax, parts, pieces, hatched)
    for position, row in enumerate(rows.itertuples()):
        ax.text(101, position, f"{row.device_ops} of {row.device_ops + row.cpu_ops}", va="center")
    compiled_on_chips = rows["silicon"].all()
    source = ""
    if all(hatched):
        source = " (from the compiler)" if compiled_on_chips else " (not from real hardware)"
    ax.set(xlim=(0, 100), xlabel=style.wrapped(f"Share of the operators, %{source}", 1, 1.3))
    total = counted(len(placed), "compiled model")
    split = int((placed["cpu_ops"] > 0).sum())
    title = "No operator falls back to the CPU"
    if split:
        title = f"{split} of {total} {'leaves' if split == 1 else 'leave'} operators to the CPU"
    caption = "Constants and folded Q/DQ pairs don't count; conversions at the model's edge do."
    if any(hatched):
        caption += (
            f" Hatched bars come from a compiler{'' if compiled_on_chips else ' or an emulator'}."
        )
    caption += style.cut_note(len(rows), len(chosen))
    return style.finish(
        figure, title, caption, style.data_of(rows, "device_ops", "cpu_ops"), legend
    )


def traffic(view: View) -> Drawn | None:
    chosen = view.in_focus(view.checks[view.checks["read_bytes"].notna()])
    rows = chosen.head(style.MOST_ROWS)
    if rows.empty:
        return None
    megabytes = rows[list(_TRAFFIC)].astype(float) / 1e6
    total = megabytes["read_bytes"] + megabytes["write_bytes"]
    spilled = megabytes["spill_bytes"] + megabytes["fill_bytes"]
    colours = {
        "other reads and writes": "#33415c",
        "spilled from on-chip memory and read back": "#BB5566",
    }
    parts = pd.concat([(total - spilled).clip(lower=0), spilled], axis=1, keys=list(colours))
    figure, (ax,) = style.canvas(style.rows_height(len(rows)))
    legend = style.stacked_bars(ax, parts.set_axis(_names(rows)), colours, [True] * len(rows))
    mark: dict[str, Any] = {"color": "black", "marker": "|", "ms": 15, "mew": 2.2, "ls": "none"}
    ax.plot(megabytes["least_bytes"], range(len(rows)), **mark)
    label = "Main-memory traffic per run, MB (planned by the compiler, not measured)"
    ax.set_xlabel(style.wrapped(label, 1, 0.8))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    most = f"{number(total.max())} MB per run ({rows['model'][total.idxmax()]})"
    title = f"Of these, the compiler plans to move up to {most}"
    caption = (
        "What the compiled graph reads and writes, beside the size of the model's own tensors."
    )
    if (total < megabytes["least_bytes"]).any():
        caption += " A bar can be the shorter: the NPU stores float weights in 16 bits."
    legend.append(style.key("inputs, outputs and weights", **mark))
    caption += style.cut_note(len(rows), len(chosen))
    return style.finish(figure, title, caption, style.data_of(rows, *_TRAFFIC), legend)


def _names(rows: pd.DataFrame) -> list[str]:
    by_mode = rows.groupby("device")["compile_mode"].transform("nunique") > 1
    places = rows["device"].mask(by_mode, rows["device"] + " " + rows["compile_mode"])
    several = places.nunique() > 1
    return list(rows["model"] + " on " + places if several else rows["model"])
