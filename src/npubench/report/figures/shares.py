"""Stacked bars: where the time goes, where the operators run, and what the compiler moves."""

import pandas as pd
from matplotlib import ticker

from npubench.analysis.prose import costs
from npubench.analysis.view import View
from npubench.analysis.words import counted, number, rough
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

_WORK = dict(zip(costs.KINDS, ("#33415c", "#a9b4c4", "#DDAA33", "#BB5566"), strict=True))
# Bars that are all of one kind to within this many percent show nothing.
_NEXT_TO_NONE = 2
# Of the models that are wholly on the device, a few are shown for contrast.
_MOST_WHOLE = 4
_TRAFFIC = ("read_bytes", "write_bytes", "spill_bytes", "fill_bytes", "least_bytes")


def time(view: View) -> Drawn | None:
    every = costs.shares(view)
    rows = every.head(style.MOST_ROWS)
    if rows.empty or rows[costs.KINDS].min().max() >= 100 - _NEXT_TO_NONE:
        return None
    bars = rows[costs.KINDS].set_axis(style.row_names(view, rows, rows["device"]))
    figure, (ax,) = style.canvas(style.rows_height(len(bars)))
    legend = style.stacked_bars(ax, bars, _WORK, [False] * len(bars))
    ax.set(xlim=(0, 100), xlabel=style.wrapped("Share of the profiled time, % (measured)", 1, 1.3))
    worst = every.loc[every["overhead"].idxmax()]
    title = (
        f"Converting and moving data takes {worst.overhead:.0f}% of the time of "
        f"{view.names.check(worst)}"
    )
    if worst.overhead < _NEXT_TO_NONE:
        span = costs.percent_span(every[costs.PRODUCTS])
        title = f"{costs.PRODUCTS.capitalize()} take {span} of the time of {_subject(view, every)}"
    caption = f"Profiles of {_subject(view, rows)} by kind of operator, from real hardware."
    cells = rows["label"] + " " + rows["scheme"] + " on " + rows["device"]
    data = bars.add_suffix(", %").set_axis(cells).rename_axis(index="cell", columns=None)
    caption += style.cut_note(len(bars), len(every))
    return style.finish(figure, title, caption, data.reset_index(), legend)


def placement(view: View) -> Drawn | None:
    """Only where much falls back. Full bars, or a single one, say no more than a sentence."""
    placed = view.placed
    fallen = placed[placed["cpu_ops"] > 0]
    shares = 100 * fallen["cpu_ops"] / (fallen["cpu_ops"] + fallen["device_ops"])
    if len(placed) < 2 or not (shares >= _NEXT_TO_NONE).any():
        return None
    whole = view.in_focus(placed[placed["cpu_ops"] == 0]).head(_MOST_WHOLE)
    chosen = pd.concat([fallen, whole])
    rows = chosen.head(style.MOST_ROWS).sort_index()
    on_device = f"on the {view.accelerator}"
    counts = rows[["device_ops", "cpu_ops"]].astype(float)
    counts.columns = [on_device, "on the CPU"]
    bars = (100 * counts.div(counts.sum(axis=1), axis=0)).set_axis(_names(view, rows))
    colours = style.device_colours(view)
    cpu = next((colours[n] for n, d in view.devices.items() if not d.accelerator), style.MUTED)
    figure, (ax,) = style.canvas(style.rows_height(len(rows)))
    hatched = list(rows["evidence"] != "measured")
    pieces = {on_device: colours[rows["device"].iloc[0]], "on the CPU": cpu}
    legend = style.stacked_bars(ax, bars, pieces, hatched)
    for position, row in enumerate(rows.itertuples()):
        ax.text(101, position, f"{row.device_ops} of {row.device_ops + row.cpu_ops}", va="center")
    compiled_on_chips = rows["silicon"].all()
    source = ""
    if all(hatched):
        source = " (from the compiler)" if compiled_on_chips else " (not from real hardware)"
    ax.set(xlim=(0, 100), xlabel=style.wrapped(f"Share of the operators, %{source}", 1, 1.3))
    total = counted(len(placed), "compiled model")
    split = int((placed["cpu_ops"] > 0).sum())
    title = f"{split} of {total} {'leaves' if split == 1 else 'leave'} operators to the CPU"
    caption = "Constants and folded Q/DQ pairs don't count; conversions at the model's edge do."
    if any(hatched):
        caption += (
            f" Hatched bars come from a compiler{'' if compiled_on_chips else ' or an emulator'}."
        )
    if len(rows) < len(placed):
        caption += f" {len(rows)} of the {len(placed)} models are shown."
    data = style.data_of(rows, "device_ops", "cpu_ops")
    return style.finish(figure, title, caption, data, legend)


def traffic(view: View) -> Drawn | None:
    chosen = view.in_focus(view.checks[view.checks["read_bytes"].notna()])
    # A device's settings that leave the plan as it was need no bar of their own.
    plans = chosen.assign(plan=(chosen["read_bytes"] + chosen["write_bytes"]).map(rough))
    chosen = chosen[~plans.duplicated(["work", "scheme", "family", "chip", "plan"])]
    rows = chosen.head(style.MOST_ROWS)
    if len(rows) < 2:
        return None
    megabytes = rows[list(_TRAFFIC)].astype(float) / 1e6
    total = megabytes["read_bytes"] + megabytes["write_bytes"]
    spilled = megabytes["spill_bytes"] + megabytes["fill_bytes"]
    colours = {
        "other reads and writes": "#33415c",
        "spilled from on-chip memory and read back": "#BB5566",
    }
    bars = pd.concat([(total - spilled).clip(lower=0), spilled], axis=1, keys=list(colours))
    figure, (ax,) = style.canvas(style.rows_height(len(rows)))
    legend = style.stacked_bars(ax, bars.set_axis(_names(view, rows)), colours, [True] * len(rows))
    ax.plot(megabytes["least_bytes"], range(len(rows)), **style.BAR_MARK)
    label = "Main-memory traffic per run, MB (planned by the compiler, not measured)"
    ax.set_xlabel(style.wrapped(label, 1, 0.8))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    most = rows.loc[total.idxmax()]
    title = f"The compiler plans {number(total.max())} MB of memory traffic"
    title += f" for {view.names.model(most)}"
    same = total[rows["work"] == most.work]
    if (least := rows.loc[same.idxmin()]).scheme != most.scheme:
        title += f", and {number(same.min())} MB {view.names.scheme(least)}"
    caption = (
        f"What {_subject(view, rows)} would read and write in one run, by the compiler's plan. The "
        "black mark is the size of the inputs, outputs and weights."
    )
    if (total < megabytes["least_bytes"]).any():
        caption += " A bar can be the shorter, as the NPU stores weights in its own form."
    legend.append(style.key("inputs, outputs and weights", **style.BAR_MARK))
    caption += style.cut_note(len(rows), len(chosen))
    return style.finish(figure, title, caption, style.data_of(rows, *_TRAFFIC), legend)


def _names(view: View, rows: pd.DataFrame) -> list[str]:
    by_mode = rows.groupby("device")["compile_mode"].transform("nunique") > 1
    places = rows["device"].mask(by_mode, rows["device"] + " " + rows["compile_mode"])
    return style.row_names(view, rows, places)


def _subject(view: View, rows: pd.DataFrame) -> str:
    labels = rows["label"].unique()
    return view.names.workload(labels[0]) if len(labels) == 1 else "each model"
