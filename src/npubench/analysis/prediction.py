"""What a real Snapdragon is expected to take for a cell's model, or why that is unknown."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis import details, fit, published
from npubench.analysis.columns import CHECK_KEY, PREDICTED
from npubench.analysis.fit import Prediction, Withheld
from npubench.analysis.published import Published
from npubench.analysis.words import sentence
from npubench.hardware.chips import FITTED_TO, SNAPDRAGONS
from npubench.store.records import PredictorInputs
from npubench.store.results import Result, Study


def columns(study: Study, result: Result) -> dict[str, Any]:
    """For the cell's own chip. Empty for a device that is no Snapdragon's NPU."""
    if result.cell.workload.kind.has_token_rates:
        # analysis/llm/ predicts its rates.
        return {}
    if result.check.basis is None and result.cell.device.target.chip not in SNAPDRAGONS:
        return {}
    return _for_chip(study, result, own_chip(result))


def across_chips(study: Study, checks: pd.DataFrame) -> pd.DataFrame:
    """A row for each fitted chip, for each model that has a prediction for any."""

    def rows(result: Result) -> Iterator[details.Row]:
        found = {chip: _for_chip(study, result, chip) for chip in fit.shipped().chips}
        if any(row["predicted_ms"] for row in found.values()):
            for chip, row in found.items():
                yield row | {"chip": chip, "predicted_peak_pct": peak_pct(result, row)}

    # Devices that differ only in their chip have the same predictions.
    compiled = checks[checks["prediction_reason"].notna() | checks["predicted_ms"].notna()]
    names = [*CHECK_KEY, "chip", "precision", *PREDICTED, "predicted_peak_pct", "published_ms"]
    names += ["published_for", "prediction_reason"]
    frame = details.expanded(compiled, rows, [*names, "options", "model"])
    return frame.drop_duplicates(["model", "options", "chip"]).drop(columns="options")


def peak_pct(result: Result, row: Any) -> float | None:
    """The rate that the predicted time gives, as a share of the advertised peak."""
    if not row["predicted_ms"] or not (macs := _macs(result)):
        return None
    peak = SNAPDRAGONS[row["predicted_for"]].peak_gops.get(result.check.precision or "")
    return peak and 100 * 2 * macs / row["predicted_ms"] / 1e6 / peak


def own_chip(result: Result) -> str | None:
    """The cell's chip, or one that was measured and has the same NPU under another name."""
    chip = result.cell.device.target.chip
    if chip not in SNAPDRAGONS:
        return None
    number = SNAPDRAGONS[chip].soc_model
    return next((c for c in fit.shipped().chips if SNAPDRAGONS[c].soc_model == number), chip)


def predicted(study: Study, result: Result, chip: str | None) -> Prediction:
    """Raises Withheld."""
    basis, options = _basis(study, result), result.cell.device.target.options
    fit.shipped().require_validated(basis, result.check.precision)
    if "backend_path" in options:
        raise Withheld("the compiler in backend_path has an unknown version", "compiler")
    if int(options.get("vtcm_mb", usual := SNAPDRAGONS[FITTED_TO].vtcm_mb)) != usual:
        raise Withheld(f"only a vtcm_mb of {usual} was validated", "vtcm")
    if chip is None:
        raise Withheld("this machine's chip is none that npubench knows", "unknown_chip")
    return fit.shipped().predict(chip, basis, result.check.precision)


def why_not(study: Study, result: Result) -> Withheld | None:
    try:
        predicted(study, result, own_chip(result))
    except Withheld as why:
        return why
    return None


def publication(result: Result, chip: str | None) -> Published | None:
    check = result.check
    whole = chip and check.device_ops and not check.cpu_ops
    return published.like(_macs(result), check.precision, chip or "") if whole else None


def _macs(result: Result) -> int | None:
    return result.workload.macs or (result.check.basis or PredictorInputs()).macs


def _basis(study: Study, result: Result) -> PredictorInputs:
    check = result.check
    if not check.operators:
        raise Withheld("the model did not compile", "no_compile")
    if check.cpu_ops or not check.device_ops:
        raise Withheld(
            "some of its work falls back to the CPU, whose time is not predicted", "fallback"
        )
    if check.basis and check.basis.ms:
        return check.basis
    # A real chip may be unable to compile for another. A merged study may have the compile.
    if other := study.basis_elsewhere(result):
        return other
    if check.basis is None:
        raise Withheld("an earlier release checked it. Run the study again", "earlier_release")
    return check.basis


def _for_chip(study: Study, result: Result, chip: str | None) -> dict[str, Any]:
    row = dict.fromkeys([*PREDICTED, "predicted_for", "prediction_reason"], None)
    row |= {"published_ms": None, "published_for": None}
    if theirs := publication(result, chip):
        row |= {"published_ms": theirs.latency_ms, "published_for": theirs.network}
    try:
        found = predicted(study, result, chip)
    except Withheld as why:
        return row | {"prediction_reason": sentence(str(why))}
    times = dict(zip(PREDICTED, (found.ms, found.lo_ms, found.hi_ms), strict=True))
    return row | times | {"predicted_for": chip}
