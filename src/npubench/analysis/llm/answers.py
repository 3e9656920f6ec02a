"""The study's answers about language models, as sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis.columns import COLUMNS
from npubench.analysis.llm import fit, limits, published, rates
from npubench.analysis.speed import MOST_WORKLOADS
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


def speed(view: View) -> Iterator[str]:
    for rows in subjects(view):
        spec, chip = spec_of(rows), rates.chips_of(view.llm)[0]
        assert spec.decoder
        subject = f"{spec.name} at a context of {sizes.window_of(spec).context:,}"
        prefix = "extrapolated_" if sizes.is_partial(spec) else ""
        timed = rows[rows["status"] != "inaccurate"].dropna(subset=f"{prefix}decode_tokens_per_s")
        fastest = timed.groupby("device", sort=False)[f"{prefix}decode_tokens_per_s"].idxmax()
        how = "Measured"
        if prefix:
            built = f"{sizes.built(spec).layers} of its {spec.decoder.layers} layers"
            how = f"Extrapolated from {built}, since the whole was not built"
        for row in timed.loc[fastest].itertuples():
            place = f"on {row.device} in {row.scheme}{_caveat(row)}"
            yield f"{how}: {place}, {subject} {_does(row, prefix)}."
        own = pd.Series(
            rates.predicted(spec, chip) | {"prompt_tokens": rows["prompt_tokens"].iloc[0]}
        )
        memory = sizes.memory_bytes(spec.decoder, sizes.window_of(spec).context, fit.BITS)
        yield (
            f"Predicted, not measured: on the NPU of the {SNAPDRAGONS[chip].title} in 4 bits, with "
            f"Qualcomm's own runtime, {subject} {_does(own, 'predicted_')}. It needs "
            f"{size(memory)}."
        )
        yield from filter(None, [own["prediction_reason"]])
        if rows["predicted_for"].isna().all() and rows["layers_built"].isna().all():
            scheme, device, why = rows.iloc[0][["scheme", "device", "prediction_reason"]]
            yield f"There is no prediction for {scheme} on {device}. {why}"
    if len(view.llm) > sum(map(len, subjects(view))):
        yield "tables/llm.csv has the other contexts and models."


def expectation(view: View) -> Iterator[str]:
    yield from _against_prediction(view)
    for rows in subjects(view)[:1]:
        spec, chip = spec_of(rows), rates.chips_of(view.llm)[0]
        yield from _ceilings(spec, chip)
        yield from _published(spec, chip)
        yield from _own_bandwidth(rows)


def quality(view: View) -> Iterator[str]:
    for rows in subjects(view):
        compared = list(rows.dropna(subset="top1_agreement").itertuples())
        on_text = [row for row in compared if row.result.cell.workload.tokenizer]
        if compared and not on_text:
            yield f"That is unknown for {compared[0].model}, which ran on seeded tokens."
        for own in grouped(on_text, lambda r: (r.result.workload.inputs_from, r.tokens_compared)):
            first, shares = own[0], listing(map(_agreement, own), 8)
            yield (
                f"Of {first.tokens_compared:,} next tokens in {first.result.workload.inputs_from}, "
                f"{first.model} chooses the same as in float for {shares}."
            )


def _agreement(row: Any) -> str:
    how = "" if row.evidence == "measured" else f"{row.evidence}; "
    divergence = COLUMNS["kl_divergence"].cell(row) or "unknown"
    place = f"in {row.scheme} on {row.device}"
    return f"{row.top1_agreement:.1%} {place} ({how}KL divergence {divergence})"


def _caveat(row: Any) -> str:
    return {"inaccurate": ", which fails the error gate", "fallback": ", partly on the CPU"}.get(
        row.status, ""
    )


def _does(row: Any, prefix: str) -> str:
    def shown(name: str) -> str:
        return COLUMNS[prefix + name].cell(row)

    kind = "90% band" if prefix == "predicted_" else "95% interval"
    ends = shown("decode_lo_tokens_per_s")
    text = f"decodes {shown('decode_tokens_per_s')} tokens a second{ends and f' ({kind} {ends})'}"
    if not shown("first_token_ms"):
        return text
    return (
        f"{text} and prefills {shown('prefill_tokens_per_s')}, so a prompt of "
        f"{row.prompt_tokens:,} tokens is answered after {shown('first_token_ms')} ms"
    )


def _against_prediction(view: View) -> Iterator[str]:
    """Only a real chip has both numbers in one row."""
    both = view.llm.dropna(subset=["decode_tokens_per_s", "predicted_decode_tokens_per_s"])
    for row in both.nlargest(1, "decode_tokens_per_s").itertuples():
        low, high = row.predicted_decode_lo_tokens_per_s, row.predicted_decode_hi_tokens_per_s
        rate = row.decode_tokens_per_s
        side = "below" if rate < low else "above" if rate > high else "within"
        yield (
            f"{'No' if side == 'below' else 'Yes'}: in {row.scheme}{_caveat(row)}, "
            f"{row.device} decodes {row.label} at {number(rate)} tokens a second, which is {side} "
            f"the {rough_band(low, high)} that Qualcomm's own runtime is predicted to reach."
        )
        if side == "below":
            yield "Check the mode and the power plan. This loop, in Python, may also be slower."


def _ceilings(spec: WorkloadSpec, chip: str) -> Iterator[str]:
    assert spec.decoder
    most, context = limits.advertised(chip), sizes.window_of(spec).context
    own = {p: fit.shipped().predict(chip, p, spec.decoder, context).value for p in PHASES}
    read = size(sizes.token_bytes(spec.decoder, context, fit.BITS))
    yield (
        f"Memory limits decoding, and TOPS do not: for each token, {spec.name} reads "
        f"{read} of weights and cache."
    )
    if decode := most.decode(spec.decoder, context, fit.BITS):
        yield (
            f"The advertised {most.gb_per_s:g} GB/s, which the NPU shares with the CPU, would "
            f"allow {rough(decode)} tokens a second, and the prediction is "
            f"{number(100 * own[DECODE] / decode, 2)}% of that."
        )
    costs = fit.shipped().chips[chip][DECODE].coefficients
    weights, cache = (rough(1000 / costs[name]) for name in ("weights_gb", "cache_gb"))
    yield (
        f"By the fit, this NPU reads weights at {weights} GB/s and the cache at {cache}, and each "
        f"token costs {rough(costs['call'])} ms besides."
    )
    if prefill := most.prefill(spec.decoder, sizes.window_of(spec).prompt):
        assert most.gops
        yield (
            f"Only prefill uses the arithmetic: {most.gops / 1000:g} TOPS would allow "
            f"{rough(prefill)} tokens a second, and the prediction is "
            f"{number(100 * own[PREFILL] / prefill, 2)}% of that."
        )


def _own_bandwidth(rows: pd.DataFrame) -> Iterator[str]:
    timed = rows[rows["status"] != "inaccurate"].dropna(subset="decode_gb_per_s")
    best = timed.loc[timed.groupby("device", sort=False)["decode_tokens_per_s"].idxmax()]
    for row in best.itertuples():
        text = f"Here, {row.device} reads {number(row.decode_gb_per_s, 2)} GB/s as it decodes"
        if missing(row.decode_ceiling):
            yield f"{text}. For its ceiling, run `npubench run ceiling`, and then this again."
        else:
            share = number(100 * row.decode_tokens_per_s / row.decode_ceiling, 2)
            yield f"{text}, which is {share}% of its {row.ceiling_source} bandwidth."


def _published(spec: WorkloadSpec, chip: str) -> Iterator[str]:
    assert spec.decoder
    nearest = published.nearest(chip, sizes.parameters(spec.decoder))
    rows = published.at_context(nearest, sizes.window_of(spec).context)
    for runtime in dict.fromkeys(row.runtime for row in rows):
        own = [row for row in rows if row.runtime == runtime]
        decode, prefill = (
            listing(f"{number(r.tokens_per_s(p))} on the {r.unit}" for r in own)
            for p in reversed(PHASES)
        )
        used = "its own runtime" if runtime == published.QAIRT else runtime
        yield (
            f"With {used} on that chip, Qualcomm measured {own[0].model} "
            f"({number(own[0].parameters / 1e9, 2)} billion parameters, context "
            f"{own[0].context:,}): it decodes {decode}, and prefills {prefill}."
        )
