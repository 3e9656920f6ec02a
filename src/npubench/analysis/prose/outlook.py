"""What rests on predictions. Each sentence says that it is predicted."""

from collections.abc import Iterator

import pandas as pd

from npubench.analysis import expectation, prediction, words
from npubench.analysis.imported_time import peak_gops
from npubench.analysis.names import chip_title, imported_title
from npubench.analysis.prose.estimates import without
from npubench.analysis.prose.speed import MOST_WORKLOADS
from npubench.analysis.status import NO_RESULT
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import band, listing, number, predicted
from npubench.backends.catalog import CHIPS
from npubench.finding import Finding


def conditions(view: View) -> str:
    """What the predictions are of."""
    sentences = []
    for vendor in prediction.vendors(view.study.results):
        if by := vendor.predictor:
            whose = f"For the {chip_title(vendor.default_chip)}, a" if view.predictors[1:] else "A"
            settings = f"{by.settings}: {by.mode} mode, and {by.compiled_with}"
            sentences += [f"{whose} prediction is for the {settings}.", by.caveat]
    return " ".join([*filter(None, sentences), "Applications are often slower."])


def by_chip(view: View) -> list[pd.DataFrame]:
    """For each chip, the set-up of each workload that is predicted to be fastest."""
    given = view.in_focus(view.eligible(_usable(view).dropna(subset="predicted_ms")))
    # As they are shown, so that the first of several that read the same is the one quoted.
    shown = given.assign(predicted_ms=given["predicted_ms"].map(lambda ms: float(f"{ms:.2g}")))
    groups = shown.groupby(["work", "predicted_for"], sort=False)
    best = given.loc[[view.best(rows, predicted=True).name for _, rows in groups]]
    return [rows for _, rows in best.groupby("predicted_for", sort=False)]


def predictions(view: View) -> Iterator[str]:
    for rows in by_chip(view)[:MOST_WORKLOADS]:
        yield times(view, rows)
        yield from share_of_peak(view, rows)
    if not view.predictions.empty:
        yield conditions(view)
    yield from no_prediction(view)


def no_prediction(view: View, checks: pd.DataFrame | None = None) -> Iterator[str]:
    rows = (_usable(view) if checks is None else checks).dropna(subset="prediction_reason")
    return without(view, rows, "prediction", lambda result: prediction.why_not(view.study, result))


def times(view: View, rows: pd.DataFrame) -> str:
    """The rows are of one chip."""
    chip = chip_title(rows["predicted_for"].iloc[0])
    notes = dict.fromkeys(rows["prediction_note"].dropna())
    return " ".join([f"A real {chip} is predicted to need {listed_times(view, rows)}.", *notes])


def listed_times(view: View, rows: pd.DataFrame) -> str:
    name = view.names.model_in_full if len(view.schemes) > 1 else view.names.model
    return listing(
        f"{predicted(row.predicted_ms)} ms (90% band "
        f"{band(row.predicted_lo_ms, row.predicted_hi_ms)}) for {name(row)}"
        for row in rows.itertuples()
    )


def peak_span(rows: pd.DataFrame) -> str:
    """Such as `8% to 26% of its advertised 45 TOPS`. Empty where no peak is known."""
    peaks = rows["precision"].map(CHIPS[rows["predicted_for"].iloc[0]].peak_gops.get)
    rates = 2e-6 * rows["macs"].astype(float) / rows["predicted_ms"]
    shares = (100 * rates / peaks.astype(float)).dropna()
    if len(shares) < len(rows) or rows["falls_back"].any():
        return ""
    span = words.span(f"{number(shares.min(), 2)}%", f"{number(shares.max(), 2)}%")
    return f"{span} of its advertised {peaks.max() / 1000:g} TOPS"


def share_of_peak(view: View, rows: pd.DataFrame) -> Iterator[str]:
    if span := peak_span(rows):
        yield f"That would be {span}."
        yield from published_share(view, rows["predicted_for"].iloc[0])


def published_share(view: View, chip: str) -> Iterator[str]:
    theirs = view.imported[view.imported["chip"] == chip].dropna(subset="imported_gops")
    for row in theirs.sort_values("imported_gops").tail(1).itertuples():
        if peak := peak_gops(chip, row.scheme):
            share = number(100 * row.imported_gops / peak, 2)
            what = imported_title(row.workload)
            yield f"For comparison, others measured {share}% of that peak for {what}."


def against_prediction(view: View) -> list[tuple[Finding, str]]:
    """The cells that were timed as the published ones were, the furthest behind first."""
    compared = [
        (comparison, view.names.model(row))
        for row in view.credible(view.swept).itertuples()
        if (comparison := expectation.compare(view.study, row.result))
    ]
    return sorted(compared, key=lambda pair: -pair[0].get("lag"))


def normality(view: View) -> Iterator[str]:
    if compared := against_prediction(view):
        mode, (worst, model) = view.predicted_by["mode"], compared[0]
        if slow := [name for comparison, name in compared if expectation.is_far_slower(comparison)]:
            yield f"In {mode}, this chip is far slower than it should be for {listing(slow, 2)}."
        else:
            yield f"In {mode}, this chip is about as fast as it should be."
        opening = f"It is furthest behind for {model}. " if compared[1:] else ""
        yield opening + wording.detail(worst)
    elif not view.credible(view.timed).dropna(subset="predicted_ms").empty:
        modes = listing(predictor.mode for predictor in view.predictors)
        yield f"To compare with the prediction, time the model back to back in the mode {modes}."


def _usable(view: View) -> pd.DataFrame:
    return view.checks[~view.checks["status"].isin(NO_RESULT)]
