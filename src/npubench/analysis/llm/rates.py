"""The frames of language models: the study's own rates, each chip's, and published ones."""

from collections.abc import Mapping
from dataclasses import asdict, replace

import pandas as pd

from npubench.analysis import prediction
from npubench.analysis.details import Row, frame_of
from npubench.analysis.fit import Banded, Withheld
from npubench.analysis.llm import fit, limits, published
from npubench.analysis.llm.columns import ANSWERS, BANDS, IMPORTED, OF_CHIPS, RATES, TABLE
from npubench.analysis.words import missing, sentence
from npubench.backends.catalog import maker
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.models.decoder import forms, sizes
from npubench.models.schemes.catalog import SCHEMES, scheme_of
from npubench.specs import WorkloadSpec
from npubench.store.results import Result, Study

_SAME_ROW = ["label", "scheme", "device", "mode"]
_OF_ACCURACY = ("late_top1_agreement", "perplexity", "reference_perplexity")
_FROM_CELL = (*_SAME_ROW, "top1_agreement", "kl_divergence", "estimate_ms", "result")


def frame(study: Study, cells: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    """A row for each model in a scheme on a device, which joins its two phases."""
    groups = [own for _, own in cells.groupby(_SAME_ROW, sort=False, dropna=False)]
    judged = verdicts.dropna(subset="ratio")
    rows = [_row(study, own, judged) for own in groups]
    return frame_of(rows, [*TABLE, "result"]).set_axis([own.index[0] for own in groups])


def across_chips(rates: pd.DataFrame) -> pd.DataFrame:
    """Each model and context on every chip that has a fit, whichever devices the study has."""
    distinct = rates.drop_duplicates(["model", "context", "prompt_tokens"])
    rows = [
        {"chip": chip, "scheme": fit.SCHEME} | _described(spec, fit.BITS) | predicted(spec, chip)
        for spec in (result.cell.workload for result in distinct["result"])
        for vendor in prediction.vendors(rates["result"])
        for chip in fit.chips(vendor)
    ]
    return frame_of(rows, OF_CHIPS)


def answers(rates: pd.DataFrame) -> pd.DataFrame:
    """Each question's answers: first the float model's, and then each scheme's."""
    rows = [
        {"label": label, "question": question, "scheme": scheme, "answer": own[question]}
        for label, results in rates.groupby("label", sort=False)["result"]
        for question in results.iloc[0].workload.answers
        for scheme, own in {
            "float": results.iloc[0].workload.answers,
            **{r.cell.scheme: r.model.answers for r in results if r.model.answers},
        }.items()
        if question in own
    ]
    return frame_of(rows, ANSWERS)


def imported(rates: pd.DataFrame) -> pd.DataFrame:
    """What their vendors measured on the study's chips."""
    rows = [
        asdict(row)
        | {f"imported_{name}": getattr(row, name) for name in RATES[:2]}
        | {"parameters": row.parameters, "evidence": "imported", "source": about.credit}
        for chip in chips_of(rates)
        if (about := published.about(chip))
        for row in published.of_chip(chip)
    ]
    return frame_of(rows, IMPORTED)


def chips_of(rates: pd.DataFrame) -> list[str]:
    """The study's chips that have a fit, or else its vendors' usual ones."""
    own = list(dict.fromkeys(filter(None, map(prediction.own_chip, rates["result"]))))
    usual = [vendor.default_chip for vendor in prediction.vendors(rates["result"])]
    fitted = ([chip for chip in chips if chip in fit.chips(maker(chip))] for chips in (own, usual))
    return next(filter(None, fitted), own or usual)


def predicted(spec: WorkloadSpec, chip: str, *notes: str) -> Row:
    """For the vendor's runtime, which pads a prompt to its own chunk. Or why there is none."""
    assert spec.decoder
    window = sizes.window_of(spec)
    try:
        rates = {p: fit.predict(chip, p, spec.decoder, window.context) for p in PHASES}
    except Withheld as why:
        return {"prediction_reason": sentence(str(why))}
    return _columns("predicted_", rates, -(-window.prompt // sizes.CHUNK) * sizes.CHUNK) | {
        "predicted_for": chip,
        "prediction_note": " ".join([*fit.beyond(chip, spec.decoder, window.context), *notes])
        or None,
        "predicted_runtime": (about := published.about(chip)) and about.runtime,
    }


def _row(study: Study, phases: pd.DataFrame, verdicts: pd.DataFrame) -> Row:
    first = phases.iloc[0]
    result: Result = first["result"]
    spec, accuracy = result.cell.workload, result.check.accuracy
    assert spec.decoder
    # An NPU computes a float32 model in fp16, and stores it so.
    scheme = SCHEMES["fp16"] if result.check.precision == "fp16" else scheme_of(result.cell)
    bits = forms.stored_bits(scheme, fused=result.model.fused, wider_share=result.model.wider_share)
    window = sizes.window_of(spec)
    # The fused form reads only what is filled.
    cached = (window.prompt + window.context) // 2 if result.model.fused else window.context
    most = limits.of(study, result)
    # A round may fail in one phase alone.
    worst = next((row for _, row in phases.iterrows() if row["status"] != "ok"), first)
    row = {name: first[name] for name in _FROM_CELL} | _described(spec, bits)
    row |= {name: worst[name] for name in ("status", "evidence", "reason")}
    row |= {
        "layers_built": None if result.check.predict_only else sizes.built(spec).layers,
        "tokens_compared": accuracy and accuracy.tokens,
        **{name: accuracy and getattr(accuracy, name) for name in _OF_ACCURACY},
        "wider_share": result.model.wider_share or None,
        "decode_ceiling": most.decode(spec.decoder, cached, bits),
        "prefill_ceiling": most.prefill(spec.decoder, window.prompt),
    }
    if row["decode_ceiling"] or row["prefill_ceiling"]:
        row["ceiling_source"] = most.source
    row |= _measured(spec, phases)
    if sizes.is_partial(spec) and row["evidence"] == "measured":
        row["evidence"] = "extrapolated"
    if rate := row.get("decode_tokens_per_s"):
        row["decode_gb_per_s"] = rate * sizes.token_bytes(spec.decoder, cached, bits) / 1e9
    # A device's verdict stands in the row of its best set-up.
    for judged in verdicts.merge(phases[_SAME_ROW].head(1)).itertuples():
        row |= {f"{judged.scenario}_{name}": getattr(judged, name) for name in ("ratio", "verdict")}
    return row | _prediction(result)


def _described(spec: WorkloadSpec, bits: sizes.Bits) -> Row:
    assert spec.decoder
    window = sizes.window_of(spec)
    return {
        "model": spec.name,
        "context": window.context,
        "chunk": window.chunk,
        "prompt_tokens": window.prompt,
        "parameters": sizes.parameters(spec.decoder),
        "memory_bytes": sizes.memory_bytes(spec.decoder, window.context, bits),
    }


def _measured(spec: WorkloadSpec, phases: pd.DataFrame) -> Row:
    assert spec.decoder
    prompt, share = sizes.window_of(spec).prompt, sizes.built(spec).layers / spec.decoder.layers
    rates = {}
    for cell in phases.dropna(subset="latency_ms").itertuples():
        tokens = share * (prompt if cell.scenario == PREFILL else 1)
        times = (cell.latency_ms, cell.latency_hi_ms, cell.latency_lo_ms)
        value, *ends = (1000 * tokens / ms for ms in times)
        rates[cell.scenario] = Banded(value, *(end for end in ends if not missing(end)))
    # A part's time, multiplied up, is no measurement of the whole.
    return _columns("extrapolated_" if sizes.is_partial(spec) else "", rates, prompt)


def _columns(prefix: str, rates: Mapping[str, Banded], prompt: int) -> Row:
    columns: Row = {}
    for phase, name, ends in zip((PREFILL, DECODE), RATES, BANDS, strict=False):
        if rate := rates.get(phase):
            columns |= zip((name, *ends), (rate.value, rate.low, rate.high), strict=True)
    if rate := rates.get(PREFILL):
        times = (end and 1000 * prompt / end for end in (rate.value, rate.high, rate.low))
        columns |= zip((RATES[2], *BANDS[2]), times, strict=True)
    return {prefix + name: value for name, value in columns.items()}


def _prediction(result: Result) -> Row:
    spec, chip = result.cell.workload, prediction.own_chip(result)
    if chip is None:
        return {"prediction_reason": "Only a known chip's NPU is predicted."}
    scheme = scheme_of(result.cell)
    bits = forms.stored_bits(replace(scheme, block_size=None), wider_share=result.model.wider_share)
    if (about := published.about(chip)) and bits != fit.BITS:
        return {
            "prediction_reason": f"{about.publisher}'s measurements hold only for {fit.SCHEME}."
        }
    notes = [f"It is for {fit.SCHEME}, and blocks may be slower."] if scheme.block_size else []
    return predicted(spec, chip, *notes)
