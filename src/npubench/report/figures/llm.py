"""Decode against the bandwidth ceiling and prefill against the compute ceiling, by context."""

import itertools
from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from npubench.analysis.details import Row
from npubench.analysis.llm import answers, fit, limits, published, rates
from npubench.analysis.view import View
from npubench.analysis.words import number, rough
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.hardware.chips import SNAPDRAGONS
from npubench.models.decoder import sizes
from npubench.report.figures import style, ticks
from npubench.report.figures.style import Drawn
from npubench.specs import WorkloadSpec

_PANELS = {
    DECODE: "Decode: memory sets the ceiling",
    PREFILL: "Prefill: arithmetic sets the ceiling",
}
_COLUMNS = ["phase", "series", "evidence", "context", "tokens_per_s", "low", "high"]
_PUBLISHED_MARKERS = {"CPU": "s", "GPU": "^", "NPU": "D"}
_PREDICTED_COLOUR = "#D55E00"


def llm(view: View) -> Drawn | None:
    if view.llm.empty:
        return None
    spec, chip = answers.spec_of(answers.subjects(view)[0]), rates.chips_of(view.llm)[0]
    own = view.llm[view.llm["model"] == spec.name]
    contexts = sorted({*own["context"], *fit.shipped().contexts})
    between = (2**power for power in range(21) if contexts[0] < 2**power < contexts[-1])
    contexts = sorted({*contexts, *between})
    rows = [
        *_measured(own),
        *_expected(spec, chip, contexts),
        *_own_ceilings(own),
        *_published(spec, chip),
    ]
    data = pd.DataFrame(rows, columns=_COLUMNS).dropna(subset="tokens_per_s")
    figure, panels = style.canvas(3.6, 2)
    looks = _looks(view, own, data)
    for axes, (phase, title) in zip(panels, _PANELS.items(), strict=True):
        for series, points in data[data["phase"] == phase].groupby("series", sort=False):
            _draw(axes, points.sort_values("context"), looks[series])
        axes.set(title=title, xlabel="Context, tokens", ylabel="Tokens per second")
        axes.set_xscale("log", base=2)
        shown = contexts[:: len(contexts) // 7 + 1]
        axes.set_xticks(shown, [f"{context:,}" for context in shown])
        ticks.log_axis(axes, "y")
    legend: list[Artist] = [style.key(series, **look) for series, look in looks.items()]
    caption = (
        "Filled marks were measured by this study, with 95% intervals. The shaded line is "
        "predicted for Qualcomm's own runtime, with its 90% band. The ceilings are that chip's, "
        "for 4-bit weights and an 8-bit cache. Grey marks are Qualcomm's measurements of the "
        "models nearest in size, on that chip."
    )
    if view.llm["model"].nunique() > 1:
        caption += " tables/llm.csv has the study's other models."
    return style.finish(figure, _title(spec, chip), caption, data, legend)


def _title(spec: WorkloadSpec, chip: str) -> str:
    assert spec.decoder
    context = sizes.window_of(spec).context
    rate = fit.shipped().predict(chip, DECODE, spec.decoder, context).value
    most = limits.advertised(chip).decode(spec.decoder, context, fit.BITS)
    ceiling = f"; its bandwidth would allow {rough(most)}" if most else ""
    return (
        f"At a context of {context:,}, the NPU of the {SNAPDRAGONS[chip].title} is predicted to "
        f"decode {style.shorten(spec.name)} at {rough(rate)} tokens a second{ceiling}"
    )


def _series(row: Any, evidence: str) -> str:
    mode = f" {row.mode}" if row.mode != "all" else ""
    chunk = f", chunk {row.chunk}" if row.chunk != min(sizes.CHUNK, row.context // 2) else ""
    wrong = ", fails the gate" if row.status == "inaccurate" else ""
    return f"{evidence} in this study: {row.device}{mode}, {row.scheme}{chunk}{wrong}"


def _measured(own: pd.DataFrame) -> Iterator[Row]:
    for row, phase, kind in itertools.product(
        own.itertuples(), PHASES, ("measured", "extrapolated")
    ):
        stem = phase if kind == "measured" else f"{kind}_{phase}"
        numbers = (getattr(row, f"{stem}{end}_tokens_per_s") for end in ("", "_lo", "_hi"))
        yield dict(
            zip(_COLUMNS, (phase, _series(row, kind), kind, row.context, *numbers), strict=True)
        )


def _expected(spec: WorkloadSpec, chip: str, contexts: list[int]) -> Iterator[Row]:
    decoder, most = spec.decoder, limits.advertised(chip)
    assert decoder
    peaks = [f"{most.gb_per_s:g} GB/s"] if most.gb_per_s else []
    peaks += [f"{most.gops / 1000:g} TOPS"] if most.gops else []
    for context, phase in itertools.product(contexts, PHASES):
        rate = fit.shipped().predict(chip, phase, decoder, context)
        top = (
            most.decode(decoder, context, fit.BITS)
            if phase == DECODE
            else most.prefill(decoder, context)
        )
        for values in (
            (
                f"predicted: NPU, {fit.SCHEME}",
                "predicted",
                context,
                rate.value,
                rate.low,
                rate.high,
            ),
            (f"that chip's ceiling: advertised {' and '.join(peaks)}", "ceiling", context, top),
        ):
            yield dict(zip(_COLUMNS, (phase, *values), strict=False))


def _own_ceilings(own: pd.DataFrame) -> Iterator[Row]:
    """Of each device that the ceiling study has measured, in its smallest form."""
    known = own[own["ceiling_source"] == "measured"].sort_values("memory_bytes")
    for row in known.drop_duplicates(["device", "context"]).itertuples():
        for phase in PHASES:
            values = f"ceiling of {row.device} in {row.scheme}, as measured", "own ceiling"
            top = getattr(row, f"{phase}_ceiling")
            yield dict(zip(_COLUMNS, (phase, *values, row.context, top), strict=False))


def _published(spec: WorkloadSpec, chip: str) -> Iterator[Row]:
    assert spec.decoder
    nearest = published.nearest(chip, sizes.parameters(spec.decoder))
    for row, phase in itertools.product(nearest, PHASES):
        series = f"imported: {row.place}, {row.architecture} ({number(row.parameters / 1e9, 2)}B)"
        values = phase, series, "imported", row.context, getattr(row, f"{phase}_tokens_per_s")
        yield dict(zip(_COLUMNS, values, strict=False))


def _looks(view: View, own: pd.DataFrame, data: pd.DataFrame) -> dict[str, dict[str, Any]]:
    colours, markers = style.device_colours(view), style.markers(own["scheme"].unique())
    found: dict[str, dict[str, Any]] = {}
    for row, kind in itertools.product(own.itertuples(), ("measured", "extrapolated")):
        look = style.dot(colours[row.device], markers[row.scheme], measured=kind == "measured")
        found[_series(row, kind)] = look | {"ls": "-" if kind == "measured" else "--", "zorder": 4}
    for series, evidence in data[["series", "evidence"]].drop_duplicates().to_numpy():
        if evidence == "predicted":
            found[series] = {"color": _PREDICTED_COLOUR, "ls": "--", "lw": 1.8}
        elif evidence == "ceiling":
            found[series] = {"color": style.INK, "ls": "-.", "lw": 1.2}
        elif evidence == "own ceiling":
            found[series] = {"color": style.INK, "ls": "-", "lw": 1.2, "marker": "_", "ms": 16}
        elif evidence == "imported":
            marker = "o" if published.QAIRT in series else _PUBLISHED_MARKERS[series.split()[1][:3]]
            found[series] = style.dot(style.MUTED, marker, measured=False) | {"ls": ":"}
    return {series: found[series] for series in data["series"].unique()}


def _draw(axes: Axes, points: pd.DataFrame, look: dict[str, Any]) -> None:
    axes.plot(points["context"], points["tokens_per_s"], **look)
    ends = points.dropna(subset="low")
    if points["evidence"].iloc[0] == "predicted":
        axes.fill_between(
            ends["context"], ends["low"], ends["high"], color=look["color"], alpha=0.12, lw=0
        )
    else:
        axes.vlines(ends["context"], ends["low"], ends["high"], color=look["color"])
