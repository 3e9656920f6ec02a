"""What a study says of language models."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis.columns import COLUMNS
from npubench.analysis.llm import fit, limits, published, rates
from npubench.analysis.prose.correctness import where
from npubench.analysis.prose.point import Point, point
from npubench.analysis.prose.speed import MOST_WORKLOADS
from npubench.analysis.view import View
from npubench.analysis.words import listing, missing, number, rough, rough_band, size
from npubench.backends.catalog import CHIPS, maker
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.grouping import grouped
from npubench.models.decoder import sizes
from npubench.specs import WorkloadSpec


class Subject:
    """A model at one context: its rows, and what is expected of it on the study's first chip."""

    def __init__(self, view: View, rows: pd.DataFrame) -> None:
        self.rows, self.name = rows, view.names.title(rows["label"].iloc[0])
        self.spec: WorkloadSpec = rows["result"].iloc[0].cell.workload
        assert self.spec.decoder
        self.decoder, self.window = self.spec.decoder, sizes.window_of(self.spec)
        self.is_built = rows["layers_built"].notna().any()
        self.is_partial = sizes.is_partial(self.spec)
        self.chip = rates.chips_of(view.llm)[0]
        self.chip_title, self.limits = CHIPS[self.chip].title, limits.advertised(self.chip)
        self.about, self.fit = published.about(self.chip), fit.shipped(maker(self.chip))
        self.predicted = rates.predicted(self.spec, self.chip)


def subjects(view: View) -> list[Subject]:
    """Each of the first few models, at its longest context."""
    groups = view.llm.groupby(["model", "layers_built"], dropna=False, sort=False)
    models = [Subject(view, own[own["context"] == own["context"].max()]) for _, own in groups]
    return sorted(models, key=lambda model: (not model.is_built, model.is_partial))[:MOST_WORKLOADS]


def rate_lessons(view: View) -> Iterator[Point]:
    for model in subjects(view)[:1]:
        for row in _fastest(view, model).head(1).itertuples():
            yield point(*_measured(view, model, row), _against_prediction(view))
        yield point(*_predicted(view, model))


def notes(view: View) -> Iterator[str]:
    """What the terminal's table and the lessons leave unsaid."""
    yield from _seeded(view)
    for model in subjects(view)[:1]:
        others = view.llm[view.llm["layers_built"].isna()].drop(model.rows.index, errors="ignore")
        asked = (Subject(view, own) for _, own in others.groupby(["model", "context"], sort=False))
        said = (_no_prediction(other) or _beyond(other) for other in asked)
        yield from list(dict.fromkeys(filter(None, said)))[:MOST_WORKLOADS]


def other_lessons(view: View) -> Iterator[Point]:
    for model in subjects(view)[:1]:
        for own in _on_text(model)[:1]:
            yield point(*_agreements(view, own))
        yield point(*_ceilings(model))


def speed(view: View) -> Iterator[str]:
    for model in (models := subjects(view)):
        for row in _fastest(view, model).itertuples():
            yield from _measured(view, model, row)
        yield from _predicted(view, model)
    if len(view.llm) > sum(len(model.rows) for model in models):
        yield "tables/llm.csv has the other contexts and models."


def expectation(view: View) -> Iterator[str]:
    yield from _against_prediction(view)
    for model in subjects(view)[:1]:
        yield from _ceilings(model)
        yield from _own_bandwidth(view, model)


def quality(view: View) -> Iterator[str]:
    yield from _seeded(view)
    for model in subjects(view):
        for own in _on_text(model):
            yield from _agreements(view, own)


def _seeded(view: View) -> Iterator[str]:
    """`ok` says little of a model that was not run with its own weights on a text."""
    for model in subjects(view):
        if model.rows["top1_agreement"].notna().any() and not _on_text(model):
            why = "it ran with seeded (random) weights"
            if model.is_partial:
                why = "only a part of it was built, with seeded (random) weights"
            elif model.spec.weights:
                why = "it has no tokenizer, and ran on seeded (random) tokens"
            yield f"The quality of {model.name} is unknown, since {why}."


def _fastest(view: View, model: Subject) -> pd.DataFrame:
    """The best row of each device that passes the gate, the fastest first."""
    rate = f"{'extrapolated_' if model.is_partial else ''}decode_tokens_per_s"
    timed = view.eligible(model.rows).dropna(subset=rate)
    return timed.sort_values(rate, ascending=False).drop_duplicates("device")


def _measured(view: View, model: Subject, row: Any) -> Iterator[str]:
    prefix, verb = ("extrapolated_", "would generate") if model.is_partial else ("", "generated")
    text = (
        f"On {view.names.device(row.device)}{_caveat(row)}, {view.names.title(row.label)} {verb} "
        f"{_rate(row, prefix)} {view.names.explained_scheme(row)}, at a context of {row.context:,}"
    )
    if model.is_partial:
        built = f"{row.layers_built} of its {model.decoder.layers} layers"
        text += f". That is extrapolated from {built}, since the whole was not built"
    yield f"{text}."
    yield from _prompt(row, prefix)


def _predicted(view: View, model: Subject) -> Iterator[str]:
    if withheld := _no_prediction(model):
        yield withheld
        return
    assert model.about
    own = pd.Series(model.predicted | {"prompt_tokens": model.window.prompt})
    rate = (
        f"With {model.about.title}, the NPU of a real {model.chip_title} is predicted to "
        f"generate {_rate(own, 'predicted_')} with {model.name} in 4 bits, at a context of "
        f"{model.window.context:,}. {model.about.caveat}"
    )
    yield " ".join(filter(None, [rate, model.predicted["prediction_note"]]))
    memory = size(sizes.memory_bytes(model.decoder, model.window.context, fit.BITS))
    yield f"With 4-bit weights it needs {memory} of memory."
    yield from _prompt(own, "predicted_")
    if model.rows["predicted_for"].isna().all() and not model.is_built:
        first = model.rows.iloc[0]
        place = f"{first.scheme} on {view.names.device(first.device)}"
        yield f"There is no prediction for {place}. {first.prediction_reason}"


def _no_prediction(model: Subject) -> str | None:
    opening = f"No NPU rate is predicted for {model.name} at a context of {model.window.context:,}."
    return f"{opening} {why}" if (why := model.predicted.get("prediction_reason")) else None


def _beyond(model: Subject) -> str | None:
    note = model.predicted["prediction_note"]
    return note and f"About the prediction for {model.name}: {note}"


def _rate(row: Any, prefix: str) -> str:
    rate, ends = (COLUMNS[f"{prefix}decode{end}_tokens_per_s"].cell(row) for end in ("", "_lo"))
    kind = "90% band" if prefix == "predicted_" else "95% interval"
    return f"{rate} tokens a second{ends and f' ({kind} {ends})'}"


def _prompt(row: Any, prefix: str) -> Iterator[str]:
    if wait := COLUMNS[f"{prefix}first_token_ms"].cell(row):
        reads, starts = ("would read", "would start") if prefix else ("read", "started")
        yield (
            f"It {reads} a prompt at {COLUMNS[f'{prefix}prefill_tokens_per_s'].cell(row)} tokens a "
            f"second, so the answer to {row.prompt_tokens:,} tokens {starts} after {wait} ms."
        )


def _on_text(model: Subject) -> list[list[Any]]:
    """The rows whose quality was judged on a text, by that text."""
    compared = model.rows.dropna(subset="top1_agreement").itertuples()
    on_text = (row for row in compared if row.result.cell.workload.tokenizer)
    return grouped(on_text, lambda row: (row.result.workload.inputs_from, row.tokens_compared))


def _agreements(view: View, rows: list[Any]) -> Iterator[str]:
    first = rows[0]
    shares = (f"{r.top1_agreement:.1%} of the time in {r.scheme} on {where(view, r)}" for r in rows)
    yield (
        f"{view.names.title(first.label)} chooses the same next token as the float model "
        f"{listing(shares, 8)}."
    )
    divergences = ", ".join(COLUMNS["kl_divergence"].cell(row) or "unknown" for row in rows)
    yield (
        f"That is over {first.tokens_compared:,} tokens of {first.result.workload.inputs_from}. "
        f"The KL divergence from float, in the same order, is {divergences}."
    )
    if not missing(first.reference_perplexity):
        own = ", ".join(COLUMNS["perplexity"].cell(row) or "unknown" for row in rows)
        yield f"The perplexity is {own}, against {number(first.reference_perplexity)} in float."


def _caveat(row: Any) -> str:
    caveats = {"inaccurate": " (with wrong answers)", "fallback": " and partly on the CPU"}
    return caveats.get(row.status, "")


def _against_prediction(view: View) -> Iterator[str]:
    """Only a real chip has both numbers in one row."""
    both = view.llm.dropna(subset=["decode_tokens_per_s", "predicted_decode_tokens_per_s"])
    for row in both.nlargest(1, "decode_tokens_per_s").itertuples():
        low, high = row.predicted_decode_lo_tokens_per_s, row.predicted_decode_hi_tokens_per_s
        rate = row.decode_tokens_per_s
        runtime = view.predicted_by["runtime"]
        side = "below" if rate < low else "above" if rate > high else "within"
        yield (
            f"The {number(rate)} tokens a second of {view.names.check(row)}{_caveat(row)} are "
            f"{side} the {rough_band(low, high)} that {runtime} is predicted to reach."
        )
        if side == "below":
            yield "Check the mode and the power plan. This loop, in Python, may also be slower."


def _ceilings(model: Subject) -> Iterator[str]:
    most, decoder, context = model.limits, model.decoder, model.window.context

    def allowed(phase: str, ceiling: float) -> str:
        rate = model.predicted.get(f"predicted_{phase}_tokens_per_s")
        share = rate and f", and the prediction is {number(100 * rate / ceiling, 2)}% of that"
        return f"would allow {rough(ceiling)} tokens a second{share or ''}"

    read = size(sizes.token_bytes(decoder, context, fit.BITS))
    yield (
        f"Memory limits how fast tokens are generated, and TOPS do not: for each token, "
        f"{model.name} reads {read} of weights and cache."
    )
    if decode := most.decode(decoder, context, fit.BITS):
        yield (
            f"The {model.chip_title} advertises {most.gb_per_s:g} GB/s, which its NPU and "
            f"CPU share. That {allowed(DECODE, decode)}."
        )
    if model.about and model.fit and model.chip in model.fit.chips:
        costs = model.fit.chips[model.chip][DECODE].coefficients
        weights, cache = (rough(1000 / costs[name]) for name in ("weights_gb", "cache_gb"))
        yield (
            f"Going by {model.about.runtime}'s published rates, its NPU reads weights at {weights} "
            f"GB/s and the cache at {cache} GB/s, and each token costs {rough(costs['call'])} ms "
            "besides."
        )
    if prefill := most.prefill(decoder, model.window.prompt):
        assert most.gops
        yield (
            f"TOPS matter only for reading the prompt: {most.gops / 1000:g} TOPS "
            f"{allowed(PREFILL, prefill)}."
        )


def _own_bandwidth(view: View, model: Subject) -> Iterator[str]:
    for row in _fastest(view, model).dropna(subset="decode_gb_per_s").sort_index().itertuples():
        rate = number(row.decode_gb_per_s, 2)
        text = f"In this study, {view.names.device(row.device)} read {rate} GB/s as it generated"
        if missing(row.decode_ceiling):
            yield f"{text}. For its ceiling, run `npubench run ceiling`, and then this again."
        else:
            share = number(100 * row.decode_tokens_per_s / row.decode_ceiling, 2)
            yield f"{text}, which is {share}% of its {row.ceiling_source} bandwidth."


def published_rates(view: View) -> Iterator[str]:
    if view.llm.empty:
        return
    model = subjects(view)[0]
    nearest = published.nearest(model.chip, sizes.parameters(model.decoder))
    if (rows := published.at_context(nearest, model.window.context)) and model.about:
        who = model.about.publisher
        yield f"{who} has measured models of the nearest size on the {model.chip_title}."
    for own in grouped(rows, lambda row: row.runtime):
        decode, prefill = (
            listing(f"{number(r.tokens_per_s(p))} on the {r.unit}" for r in own)
            for p in reversed(PHASES)
        )
        first = own[0]
        # The figure goes by the architecture, which several models may share.
        twin = "" if first.architecture == first.model else f"built like {first.architecture}, "
        yield (
            f"With {first.runtime}, {first.model} ({twin}"
            f"{number(first.parameters / 1e9, 2)} billion parameters, "
            f"context {first.context:,}) generates, in tokens a second, {decode}. It reads a "
            f"prompt at {prefill}."
        )
