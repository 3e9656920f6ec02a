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
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.grouping import grouped
from npubench.hardware.chips import SNAPDRAGONS
from npubench.models.decoder import sizes
from npubench.specs import WorkloadSpec


def subjects(view: View) -> list[pd.DataFrame]:
    """The rows of each of the first few models, at its longest context."""
    models = [
        own for _, own in view.llm.groupby(["model", "layers_built"], dropna=False, sort=False)
    ]
    # Those that were built come first, and a whole model before a part of it.
    models.sort(key=lambda own: (own["layers_built"].isna().all(), sizes.is_partial(spec_of(own))))
    return [own[own["context"] == own["context"].max()] for own in models[:MOST_WORKLOADS]]


def spec_of(rows: pd.DataFrame) -> WorkloadSpec:
    spec: WorkloadSpec = rows["result"].iloc[0].cell.workload
    return spec


def rate_lessons(view: View) -> Iterator[Point]:
    for rows in subjects(view)[:1]:
        for row in _fastest(rows).head(1).itertuples():
            yield point(*_measured(view, row), _against_prediction(view))
        yield point(*_predicted(view, rows))


def notes(view: View) -> Iterator[str]:
    """What the terminal's table and the lessons leave unsaid."""
    yield from _seeded(view)
    for rows in subjects(view)[:1]:
        yield from _also_withheld(view, rows)


def other_lessons(view: View) -> Iterator[Point]:
    for rows in subjects(view)[:1]:
        for own in _on_text(rows)[:1]:
            yield point(*_agreements(view, own))
        yield point(*_ceilings(view, rows, rates.chips_of(view.llm)[0]))


def speed(view: View) -> Iterator[str]:
    for rows in subjects(view):
        for row in _fastest(rows).itertuples():
            yield from _measured(view, row)
        yield from _predicted(view, rows)
    if len(view.llm) > sum(map(len, subjects(view))):
        yield "tables/llm.csv has the other contexts and models."


def expectation(view: View) -> Iterator[str]:
    yield from _against_prediction(view)
    for rows in subjects(view)[:1]:
        yield from _ceilings(view, rows, rates.chips_of(view.llm)[0])
        yield from _own_bandwidth(view, rows)


def published_rates(view: View) -> Iterator[str]:
    for rows in subjects(view)[:1]:
        yield from _published(spec_of(rows), rates.chips_of(view.llm)[0])


def quality(view: View) -> Iterator[str]:
    yield from _seeded(view)
    for rows in subjects(view):
        for own in _on_text(rows):
            yield from _agreements(view, own)


def _seeded(view: View) -> Iterator[str]:
    """`ok` says little of a model that was not run with its own weights on a text."""
    for rows in subjects(view):
        if rows["top1_agreement"].notna().any() and not _on_text(rows):
            spec, why = spec_of(rows), "it ran with seeded (random) weights"
            if sizes.is_partial(spec):
                why = "only a part of it was built, with seeded (random) weights"
            elif spec.weights:
                why = "it has no tokenizer, and ran on seeded (random) tokens"
            yield f"The quality of {_name(view, rows)} is unknown, since {why}."


def _name(view: View, rows: pd.DataFrame) -> str:
    return view.names.title(rows["label"].iloc[0])


def _prefix(spec: WorkloadSpec) -> str:
    return "extrapolated_" if sizes.is_partial(spec) else ""


def _fastest(rows: pd.DataFrame) -> pd.DataFrame:
    """The best row of each device that passes the gate, the fastest first."""
    rate = f"{_prefix(spec_of(rows))}decode_tokens_per_s"
    timed = rows[rows["status"] != "inaccurate"].dropna(subset=rate)
    return timed.sort_values(rate, ascending=False).drop_duplicates("device")


def _measured(view: View, row: Any) -> Iterator[str]:
    spec, names = row.result.cell.workload, view.names
    prefix = _prefix(spec)
    verb = "would generate" if prefix else "generated"
    text = (
        f"On {names.device(row.device)}{_caveat(row)}, {names.title(row.label)} {verb} "
        f"{_rate(row, prefix)} {names.explained_scheme(row)}, at a context of {row.context:,}"
    )
    if prefix:
        built = f"{sizes.built(spec).layers} of its {spec.decoder.layers} layers"
        text += f". That is extrapolated from {built}, since the whole was not built"
    yield f"{text}."
    yield from _prompt(row, prefix)


def _predicted(view: View, rows: pd.DataFrame) -> Iterator[str]:
    spec, chip = spec_of(rows), rates.chips_of(view.llm)[0]
    assert spec.decoder
    context = sizes.window_of(spec).context
    own = pd.Series(rates.predicted(spec, chip) | {"prompt_tokens": rows["prompt_tokens"].iloc[0]})
    if "prediction_reason" in own:
        yield _no_prediction(view, rows, own["prediction_reason"])
        return
    yield (
        f"With Qualcomm's GenieX, the NPU of a real {SNAPDRAGONS[chip].title} is predicted to "
        f"generate {_rate(own, 'predicted_')} with {_name(view, rows)} in 4 bits, at a context of "
        f"{context:,}. {published.OTHER_RUNTIME}"
    )
    memory = size(sizes.memory_bytes(spec.decoder, context, fit.BITS))
    yield f"With 4-bit weights it needs {memory} of memory."
    yield from _prompt(own, "predicted_")
    if rows["predicted_for"].isna().all() and rows["layers_built"].isna().all():
        first = rows.iloc[0]
        place = f"{first.scheme} on {view.names.device(first.device)}"
        yield f"There is no prediction for {place}. {first.prediction_reason}"


def _no_prediction(view: View, rows: pd.DataFrame, reason: str) -> str:
    context = rows["context"].iloc[0]
    return f"No NPU rate is predicted for {_name(view, rows)} at a context of {context:,}. {reason}"


def _also_withheld(view: View, told: pd.DataFrame) -> Iterator[str]:
    """The first few other models and contexts that were to be predicted, and are not."""
    others, chip = view.llm.drop(told.index), rates.chips_of(view.llm)[0]
    asked = others[others["layers_built"].isna()].groupby(["model", "context"], sort=False)
    reasons = [
        (own, rates.predicted(spec_of(own), chip).get("prediction_reason")) for _, own in asked
    ]
    yield from [_no_prediction(view, own, why) for own, why in reasons if why][:MOST_WORKLOADS]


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


def _on_text(rows: pd.DataFrame) -> list[list[Any]]:
    """The rows whose quality was judged on a text, by that text."""
    compared = rows.dropna(subset="top1_agreement").itertuples()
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


def _caveat(row: Any) -> str:
    return {"inaccurate": " (with wrong answers)", "fallback": " and partly on the CPU"}.get(
        row.status, ""
    )


def _against_prediction(view: View) -> Iterator[str]:
    """Only a real chip has both numbers in one row."""
    both = view.llm.dropna(subset=["decode_tokens_per_s", "predicted_decode_tokens_per_s"])
    for row in both.nlargest(1, "decode_tokens_per_s").itertuples():
        low, high = row.predicted_decode_lo_tokens_per_s, row.predicted_decode_hi_tokens_per_s
        rate = row.decode_tokens_per_s
        side = "below" if rate < low else "above" if rate > high else "within"
        yield (
            f"The {number(rate)} tokens a second of {view.names.check(row)}{_caveat(row)} are "
            f"{side} the {rough_band(low, high)} that Qualcomm's GenieX is predicted to reach."
        )
        if side == "below":
            yield "Check the mode and the power plan. This loop, in Python, may also be slower."


def _ceilings(view: View, rows: pd.DataFrame, chip: str) -> Iterator[str]:
    spec = spec_of(rows)
    assert spec.decoder
    most, context = limits.advertised(chip), sizes.window_of(spec).context
    predicted = rates.predicted(spec, chip)

    def allowed(phase: str, ceiling: float) -> str:
        rate = predicted.get(f"predicted_{phase}_tokens_per_s")
        share = (
            f", and the prediction is {number(100 * rate / ceiling, 2)}% of that" if rate else ""
        )
        return f"would allow {rough(ceiling)} tokens a second{share}"

    read = size(sizes.token_bytes(spec.decoder, context, fit.BITS))
    yield (
        f"Memory limits how fast tokens are generated, and TOPS do not: for each token, "
        f"{_name(view, rows)} reads {read} of weights and cache."
    )
    if decode := most.decode(spec.decoder, context, fit.BITS):
        yield (
            f"The {SNAPDRAGONS[chip].title} advertises {most.gb_per_s:g} GB/s, which its NPU and "
            f"CPU share. That {allowed(DECODE, decode)}."
        )
    costs = fit.shipped().chips[chip][DECODE].coefficients
    weights, cache = (rough(1000 / costs[name]) for name in ("weights_gb", "cache_gb"))
    yield (
        f"Going by GenieX's published rates, its NPU reads weights at {weights} GB/s and the cache "
        f"at {cache} GB/s, and each token costs {rough(costs['call'])} ms besides."
    )
    if prefill := most.prefill(spec.decoder, sizes.window_of(spec).prompt):
        assert most.gops
        yield (
            f"TOPS matter only for reading the prompt: {most.gops / 1000:g} TOPS "
            f"{allowed(PREFILL, prefill)}."
        )


def _own_bandwidth(view: View, rows: pd.DataFrame) -> Iterator[str]:
    timed = rows[rows["status"] != "inaccurate"].dropna(subset="decode_gb_per_s")
    best = timed.loc[timed.groupby("device", sort=False)["decode_tokens_per_s"].idxmax()]
    for row in best.itertuples():
        rate = number(row.decode_gb_per_s, 2)
        text = f"In this study, {view.names.device(row.device)} read {rate} GB/s as it generated"
        if missing(row.decode_ceiling):
            yield f"{text}. For its ceiling, run `npubench run ceiling`, and then this again."
        else:
            share = number(100 * row.decode_tokens_per_s / row.decode_ceiling, 2)
            yield f"{text}, which is {share}% of its {row.ceiling_source} bandwidth."


def _published(spec: WorkloadSpec, chip: str) -> Iterator[str]:
    assert spec.decoder
    nearest = published.nearest(chip, sizes.parameters(spec.decoder))
    rows = published.at_context(nearest, sizes.window_of(spec).context)
    if rows:
        yield f"Qualcomm has measured models of the nearest size on the {SNAPDRAGONS[chip].title}."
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
