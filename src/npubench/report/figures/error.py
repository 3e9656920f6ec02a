"""Error by scheme."""

from typing import Any

import numpy as np

from npubench.analysis.prose.correctness import compared, where
from npubench.analysis.view import View
from npubench.analysis.words import decibels
from npubench.report.figures import style
from npubench.report.figures.style import Drawn

# Wider than this, exact float answers and NaNs would squeeze the schemes that matter.
_FLOOR_DB, _CEILING_DB = -10, 80


def error(view: View) -> Drawn | None:
    rows = compared(view.checks)
    if len(rows) < 2:
        return None
    schemes = [scheme for scheme in view.schemes if (rows["scheme"] == scheme).any()]
    # A device's settings hardly change its error, so they share its marks.
    devices = list(rows["family"].unique())
    sweep = next((sweep for sweep in view.sweeps if rows["label"].isin(sweep.sizes).all()), None)
    sizes = sweep.sizes if sweep else {}
    labels = sorted(rows["label"].unique(), key=lambda label: sizes.get(label, np.inf))
    offsets = np.linspace(-0.3, 0.3, len(labels)) if len(labels) > 1 else [0.0]
    place = dict(zip(labels, offsets, strict=True))
    figure, (ax,) = style.canvas(3.2)
    colours, markers = style.device_colours(view), style.markers(view.devices)
    legend = []
    for index, (family, own) in enumerate(rows.groupby("family", sort=False)):
        device, evidence = own.iloc[0][["device", "evidence"]]
        look = style.dot(colours[device], markers[device], measured=evidence == "measured")
        slot = (index + 0.5 + own["label"].map(place).astype(float)) / len(devices) - 0.5
        x = own["scheme"].map(schemes.index).astype(float) + 0.9 * slot
        ax.plot(x, own["least_snr_db"].clip(_FLOOR_DB, _CEILING_DB), **look)
        legend.append(style.key(f"{family}, {evidence}", **look))
    gate = view.study.gate.min_snr_db
    legend.append(style.gate(ax, gate))
    for boundary in range(1, len(schemes)):
        ax.axvline(boundary - 0.5, color="#d5d9de", linewidth=0.8)
    crowded = len(schemes) * max(map(len, schemes)) > 90 * style.room()
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
    ax.set_xticks(range(len(schemes)), schemes, **slant)
    ax.grid(False, axis="x")
    low = _FLOOR_DB if rows["least_snr_db"].min() < 0 else 0
    ticks = range(low, _CEILING_DB + 1, 10)
    ends = {_FLOOR_DB: f"{_FLOOR_DB}\nor less", _CEILING_DB: f"{_CEILING_DB}+"}
    ax.set_yticks(ticks, [ends.get(tick, str(tick)) for tick in ticks])
    ax.set(xlim=(-0.5, len(schemes) - 0.5), ylim=(low - 3, max(_CEILING_DB, gate) + 4))
    if sweep:
        span = f"{sweep.name} = {min(sizes.values())} to {max(sizes.values())}"
        ax.set_xlabel(style.wrapped(f"Scheme; within each group, {span} from left to right", 1))
    ax.set_ylabel("Signal-to-error ratio, dB")

    worst, wrong = rows.loc[rows["least_snr_db"].idxmin()], (rows["status"] == "inaccurate").sum()
    lowest = f"{decibels(worst['least_snr_db'])} dB"
    title = f"Every answer passes the error gate, and the least accurate reaches {lowest}"
    if wrong:
        title = (
            f"{wrong} of {len(rows)} answers {'fails' if wrong == 1 else 'fail'} the error gate; "
            f"the worst is {view.names.model(worst)} on {where(view, worst)}, at {lowest}"
        )
    caption = "Higher is more accurate. There is one mark for each workload"
    caption += f", with {sweep.name} rising to the right." if sweep else "."
    caption += " A constant answer scores 0 dB at best."
    if (rows["least_snr_db"] < rows["snr_db"]).any():
        caption += " Where part of an output is worse on its own scale, the mark is that part's."
    if ((rows["status"] == "inaccurate") & (rows["least_snr_db"] >= gate)).any():
        caption += " A check above the line may fail the gate on another measure."
    if (rows["evidence"] != "measured").any():
        caption += " Hollow marks come from an emulator or from reference kernels, not from a chip."
    data = style.data_of(rows, "snr_db", "part_snr_db").drop(columns=["mode", "scenario"])
    return style.finish(figure, title, caption, data, legend)
