"""Decode against the bandwidth ceiling and prefill against the compute ceiling, by context."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from npubench.analysis.fit import Withheld
from npubench.analysis.llm import fit, published
from npubench.analysis.prose.llm import Subject, subjects
from npubench.analysis.view import View
from npubench.analysis.words import number, rough
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.models.decoder import sizes
from npubench.report.figures import style, ticks
from npubench.report.figures.style import Drawn

_PANELS = {
    DECODE: "Generating (decode): memory sets the ceiling",
    PREFILL: "Reading the prompt (prefill): TOPS set the ceiling",
}
_PUBLISHED_MARKERS = {"CPU": "s", "GPU": "^", "NPU": "D"}
_PREDICTED = {"color": "#D55E00", "ls": "--", "lw": 1.8}
_CEILING = {"color": style.INK, "ls": "-.", "lw": 1.2}
_OWN_CEILING = {"color": style.INK, "ls": "-", "lw": 1.2, "marker": "_", "ms": 16}


class _Point(NamedTuple):
    series: str
    look: dict[str, Any]
    evidence: str
    phase: str
    context: int
    tokens_per_s: float | None
    low: float | None = None
    high: float | None = None


def llm(view: View) -> Drawn | None:
    if view.llm.empty:
        return None
    model = subjects(view)[0]
    own = view.llm[view.llm["model"] == model.spec.name]
    contexts = sorted({*own["context"], *(model.fit.contexts if model.fit else ())})
    between = (2**power for power in range(21) if contexts[0] < 2**power < contexts[-1])
    contexts = sorted({*contexts, *between})
    points = [*_measured(view, own), *_expected(model, contexts), *_own_ceilings(own)]
    data = pd.DataFrame([*points, *_published(model)]).dropna(subset="tokens_per_s")
    if data.empty:
        return None
    figure, panels = style.canvas(3.6, 2)
    for axes, (phase, title) in zip(panels, _PANELS.items(), strict=True):
        for _, points in data[data["phase"] == phase].groupby("series", sort=False):
            _draw(axes, points.sort_values("context"))
        axes.set(title=title, xlabel="Context, tokens", ylabel="Tokens per second")
        axes.set_xscale("log", base=2)
        shown = contexts[:: len(contexts) // 7 + 1]
        axes.set_xticks(shown, [f"{context:,}" for context in shown])
        ticks.log_axis(axes, "y")
    series = data.drop_duplicates("series").itertuples()
    legend = [style.key(line.series, **line.look) for line in series]
    caption = ""
    if (data["evidence"] == "measured").any():
        caption = "Filled marks were measured by this study, with 95% intervals. "
    if (about := model.about) and (data["evidence"] == "predicted").any():
        caption += f"The shaded line is predicted for {about.title}, with its 90% band. "
        caption += f"{about.caveat} "
    caption += "The advertised ceilings are that chip's, for 4-bit weights and an 8-bit cache."
    if about:
        theirs = f"{about.publisher}'s measurements"
        caption += f" Grey marks are {theirs} on it, of the models nearest in size."
    if not model.limits.gb_per_s:
        caption += " npubench knows no advertised bandwidth for this chip."
    if view.llm["model"].nunique() > 1:
        caption += " tables/llm.csv has the study's other models."
    title = _title(style.shorten(view.names.title(own["label"].iloc[0])), model)
    return style.finish(figure, title, caption, data.drop(columns="look"), legend)


def _title(name: str, model: Subject) -> str:
    context, rate = model.window.context, model.predicted.get("predicted_decode_tokens_per_s")
    opening = f"At a context of {context:,}, the NPU of the {model.chip_title}"
    if model.about is None:
        return f"{opening} has no prediction for {name}, since no rates are published"
    if rate is None:
        outside = f"which lies outside what {model.about.publisher} measured"
        return f"{opening} has no prediction for {name}, {outside}"
    most = model.limits.decode(model.decoder, context, fit.BITS)
    ceiling = f"; its bandwidth would allow {rough(most)}" if most else ""
    generates = f"generate {rough(rate)} tokens a second with {name} in {model.about.runtime}"
    return f"{opening} is predicted to {generates}{ceiling}"


def _measured(view: View, own: pd.DataFrame) -> Iterator[_Point]:
    colours, markers = style.device_colours(view), style.markers(own["scheme"].unique())
    for row, phase in itertools.product(own.itertuples(), PHASES):
        is_whole = row.evidence == "measured"
        stem = phase if is_whole else f"extrapolated_{phase}"
        numbers = (getattr(row, f"{stem}{end}_tokens_per_s") for end in ("", "_lo", "_hi"))
        look = style.dot(colours[row.device], markers[row.scheme], measured=is_whole)
        look |= {"ls": "-" if is_whole else "--", "zorder": 4}
        yield _Point(_series(row), look, row.evidence, phase, row.context, *numbers)


def _series(row: Any) -> str:
    mode = f" {row.mode}" if row.mode != "all" else ""
    chunk = f", chunk {row.chunk}" if row.chunk != sizes.usual_chunk(row.context) else ""
    wrong = ", fails the gate" if row.status == "inaccurate" else ""
    return f"{row.evidence} in this study: {row.device}{mode}, {row.scheme}{chunk}{wrong}"


def _expected(model: Subject, contexts: list[int]) -> Iterator[_Point]:
    decoder, most = model.decoder, model.limits
    peaks = [f"{most.gb_per_s:g} GB/s"] if most.gb_per_s else []
    peaks += [f"{most.gops / 1000:g} TOPS"] if most.gops else []
    runtime = model.about and model.about.runtime
    predicted = f"predicted: NPU, {runtime}, {fit.SCHEME}", _PREDICTED, "predicted"
    ceiling = f"advertised ceiling: {' and '.join(peaks)}", _CEILING, "ceiling"
    for context in contexts:
        with contextlib.suppress(Withheld):
            for phase in PHASES:
                rate = fit.predict(model.chip, phase, decoder, context)
                yield _Point(*predicted, phase, context, rate.value, rate.low, rate.high)
        yield _Point(*ceiling, DECODE, context, most.decode(decoder, context, fit.BITS))
        prompt = sizes.Window(context, sizes.usual_chunk(context)).prompt
        yield _Point(*ceiling, PREFILL, context, most.prefill(decoder, prompt))


def _own_ceilings(own: pd.DataFrame) -> Iterator[_Point]:
    """Of each device that the ceiling study has measured, in its smallest form."""
    known = own[own["ceiling_source"] == "measured"].sort_values("memory_bytes")
    for row in known.drop_duplicates(["device", "context"]).itertuples():
        series = f"ceiling from measured peaks: {row.device}, {row.scheme}"
        for phase in PHASES:
            top = getattr(row, f"{phase}_ceiling")
            yield _Point(series, _OWN_CEILING, "ceiling", phase, row.context, top)


def _published(model: Subject) -> Iterator[_Point]:
    for row in published.nearest(model.chip, sizes.parameters(model.decoder)):
        series = f"imported: {row.place}, {row.architecture} ({number(row.parameters / 1e9, 2)}B)"
        marker = "o" if row.runtime != published.LLAMA_CPP else _PUBLISHED_MARKERS[row.unit]
        look = style.dot(style.MUTED, marker, measured=False) | {"ls": ":"}
        for phase in PHASES:
            yield _Point(series, look, "imported", phase, row.context, row.tokens_per_s(phase))


def _draw(axes: Axes, points: pd.DataFrame) -> None:
    look, ends = points["look"].iloc[0], points.dropna(subset="low")
    axes.plot(points["context"], points["tokens_per_s"], **look)
    reach = ends["context"], ends["low"], ends["high"]
    if points["evidence"].iloc[0] == "predicted":
        axes.fill_between(*reach, color=look["color"], alpha=0.12, lw=0)
    else:
        axes.vlines(*reach, color=look["color"])
