"""The study's answers that rest on predictions, as sentences. Each says that it is predicted."""

from collections.abc import Iterator

import pandas as pd

from npubench.analysis import expectation
from npubench.analysis.speed import MOST_WORKLOADS
from npubench.analysis.status import NO_RESULT
from npubench.analysis.view import View
from npubench.analysis.words import band, counted, listing, number, predicted
from npubench.hardware.chips import SNAPDRAGONS
from npubench.models.schemes.catalog import SCHEMES, precision

_MOST_REASONS = 2


def predictions(view: View) -> Iterator[str]:
    checks = view.checks[~view.checks["status"].isin(NO_RESULT)]
    given = view.in_focus(checks[checks["status"] != "inaccurate"].dropna(subset="predicted_ms"))
    best = given.sort_values("predicted_ms").drop_duplicates(["label", "predicted_for"])
    for chip, rows in list(best.sort_index().groupby("predicted_for", sort=False))[:MOST_WORKLOADS]:
        times = [
            f"{row.model} takes {predicted(row.predicted_ms)} ms "
            f"(90% band {band(row.predicted_lo_ms, row.predicted_hi_ms)})"
            for row in rows.head(MOST_WORKLOADS).itertuples()
        ]
        yield f"Predicted, not measured, for the {SNAPDRAGONS[chip].title}: {listing(times)}."
        if len(rows) > len(times):
            yield f"The tables have {counted(len(rows) - len(times), 'more workload')}."
        yield from _share_of_peak(view, chip, rows)
    if not view.predictions.empty:
        yield (
            "A prediction is the best case: burst mode, and the longest compile. Applications are "
            "often slower."
        )
    yield from without(checks, "prediction_reason", "prediction")


def without(checks: pd.DataFrame, column: str, what: str) -> Iterator[str]:
    """The commonest reasons in this column. Reasons that differ only in numbers count as one."""
    rows = checks.dropna(subset=column)
    kinds = rows[column].map(str).astype(str).str.replace(r"'.*'|[\d.,]+", "", regex=True)
    groups = sorted((own for _, own in rows.groupby(kinds, sort=False)), key=len, reverse=True)
    for own in groups[:_MOST_REASONS]:
        first = own.iloc[0]
        scope, reason = f"{first['model']} on {first['device']}", first[column]
        if len(own) > 1:
            scope = f"{len(own)} models, such as {scope}"
        yield f"There is no {what} for {scope}: {reason[0].lower()}{reason[1:]}"
    if others := sum(map(len, groups[_MOST_REASONS:])):
        yield f"summary.csv has the reasons for {others} more."


def normality(view: View) -> Iterator[str]:
    compared = [
        (found, f"{row.model} on {row.series}")
        for row in view.swept.itertuples()
        if (found := expectation.compare(view.study, row.result))
    ]
    if compared:
        slow = sum(found.is_far_slower for found, _ in compared)
        found, name = max(compared, key=lambda pair: pair[0].measured_ms / pair[0].limit_ms)
        among = f"{slow or 'none'} of {counted(len(compared), 'cell')} in burst mode"
        verb = "are" if slow > 1 else "is"
        yield f"{'No' if slow else 'Yes'}: {among} {verb} far slower than this chip should be."
        yield f"For {name}: {found.sentence}"
    elif not view.timed.dropna(subset="predicted_ms").empty:
        yield "To compare with the prediction, time the model back to back in the mode burst."


def _share_of_peak(view: View, chip: str, best: pd.DataFrame) -> Iterator[str]:
    peaks = SNAPDRAGONS[chip].peak_gops
    rates = 2e-6 * best["macs"].astype(float) / best["predicted_ms"]
    shares = (100 * rates / best["precision"].map(peaks.get).astype(float)).dropna()
    if shares.empty:
        return
    span = " to ".join(dict.fromkeys(f"{number(pct, 2)}%" for pct in (shares.min(), shares.max())))
    yield f"In 8 bits that would be {span} of the advertised peak."
    theirs = view.imported[view.imported["chip"] == chip].dropna(subset="imported_gops")
    for row in theirs.sort_values("imported_gops").tail(1).itertuples():
        if row.scheme in SCHEMES and (peak := peaks.get(precision(SCHEMES[row.scheme]) or "")):
            share = number(100 * row.imported_gops / peak, 2)
            yield f"The imported {row.workload} in {row.scheme} was measured at {share}% of it."
