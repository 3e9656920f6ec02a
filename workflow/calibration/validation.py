"""How wrong the predictions are for networks that the fit has not seen, as a page of the manual."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from tabulate import tabulate

from calibration import fitting
from calibration.fitting import Case, LeftOut
from calibration.vendors import Calibration
from npubench.analysis import fit
from npubench.analysis.fit import Fit
from npubench.analysis.words import number
from npubench.backends.catalog import CHIPS

_WORST = 10
_HOW_TO_READ = """\
- **Predicted** and **Withheld** count the cases with and without a prediction.
- **Error** is the prediction's distance from the measurement, as a share of it.
- **From MACs alone** is the error of a simpler fit, which doesn't use the compiler's estimate.
- **In the band** is the share of measurements that lie within their prediction's 90% band."""


def frame(found: Iterable[LeftOut]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **{n: getattr(one.case.twin, n) for n in ("network", "family", "kind", "precision")},
            "design": fit.design(one.case.twin),
            "chip": one.case.chip,
            "published_ms": one.case.measured_ms,
            "predicted_ms": one.prediction and one.prediction.value,
            "predicted_lo_ms": one.prediction and one.prediction.low,
            "predicted_hi_ms": one.prediction and one.prediction.high,
            "macs_only_ms": one.macs_only_ms,
            "prediction_reason": one.withheld,
        }
        for one in found
    )


def errors_pct(rows: pd.DataFrame, column: str = "predicted_ms") -> pd.Series:
    return 100 * (rows[column] / rows["published_ms"] - 1).abs().dropna()


def page(
    vendor: Calibration, rows: pd.DataFrame, fitted: Fit, alone: pd.DataFrame | None = None
) -> str:
    """`alone` has each network as predicted with only itself left out."""
    twins = rows.drop_duplicates("network")
    kinds = ", ".join(f"{kind} {count}" for kind, count in twins["kind"].value_counts().items())
    first = rows[rows["chip"] == vendor.detailed[0]]
    span = " to ".join(map(number, first["published_ms"].agg(["min", "max"])))
    detailed = rows[rows["chip"].isin(vendor.detailed)]
    by, others = vendor.predictor, " and others" if len(fitted.chips) > 1 else ""
    parts = [
        f"# How good the predictions are for the {_title(vendor.detailed[0])}{others}",
        "This page compares npubench's [predicted times](predicting.md) with the measurements of\n"
        f"{by.publisher}. Read it to decide how far to trust a prediction. "
        "The calibration writes it.",
        f"There are {len(twins)} networks in {twins['family'].nunique()} families. "
        f"By kind: {kinds}.\n"
        f"On the {_title(vendor.detailed[0])} they took {span} ms. A case is a network in one\n"
        "precision. Each case is predicted with its whole family left out of the fit.",
        "\n- ".join([_HOW_TO_READ, *vendor.notes]),
        f"![Predicted against measured times](validation{vendor.suffix}.png)",
        "## By chip",
        _scores(rows, []),
        *([_with_relatives(alone)] if alone is not None else []),
        *("## By precision", _scores(detailed, ["precision"])),
        *("## By kind of network", _scores(detailed, ["kind"])),
        *("## With and without attention", _scores(detailed, ["design"])),
        f"## The largest misses on the {_title(vendor.detailed[0])}",
        _misses(first),
        *(section for more in vendor.more_sections for section in more(fitted)),
        "## Withheld",
        "These cases get no prediction when their family is left out. A case that only lies "
        "outside the\nrange of the other families is still in the shipped fit, and sets its "
        "limits. The rest are dropped.",
        _withheld(rows),
        "## The fit that ships",
        "These are the coefficients of the [formula](predicting.md#method), fitted to every "
        f"family, for\n{by.compiler} {fitted.compiler}. A band is a factor above and below "
        "the prediction.",
        _coefficients(fitted),
    ]
    return "\n\n".join(parts) + "\n"


def _with_relatives(alone: pd.DataFrame) -> str:
    return (
        "A few families hold most of these networks, so leaving one out removes much of the fit. "
        "With only\nthe network itself left out, and its relatives in the fit, the errors are "
        f"these. That flatters a\nnetwork of a new design.\n\n{_scores(alone, [])}"
    )


def page_of(vendor: Calibration, cases: Sequence[Case], rows: pd.DataFrame) -> str:
    singly = [replace(c, twin=replace(c.twin, family=c.twin.network)) for c in cases]
    alone = frame(fitting.left_out(vendor, singly)) if vendor.has_few else None
    return page(vendor, rows, fitting.fitted(vendor, cases), alone)


def _title(chip: str) -> str:
    return CHIPS[chip].title


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return tabulate(list(rows), header, "github", disable_numparse=True)


def _scores(rows: pd.DataFrame, by: list[str]) -> str:
    def spread(errors: pd.Series) -> str:
        return f"{errors.median():.1f}%, {errors.quantile(0.9):.0f}%" if len(errors) else ""

    def line(key: tuple[str, ...], own: pd.DataFrame) -> list[Any]:
        given = own.dropna(subset="predicted_ms")
        held = given["published_ms"].between(given["predicted_lo_ms"], given["predicted_hi_ms"])
        errors = (spread(errors_pct(given, name)) for name in ("predicted_ms", "macs_only_ms"))
        counts = len(given), len(own) - len(given)
        return [
            _title(key[0]),
            *key[1:],
            *counts,
            *errors,
            f"{held.mean():.0%}" if len(held) else "",
        ]

    header = ["Chip", *map(str.capitalize, by), "Predicted", "Withheld"]
    header += ["Error: median, 90th percentile", "From MACs alone", "In the band"]
    return table(header, (line(*pair) for pair in rows.groupby(["chip", *by], sort=False)))


def _misses(rows: pd.DataFrame) -> str:
    factors = (rows["predicted_ms"] / rows["published_ms"]).dropna()
    worst = rows.loc[factors.combine(1 / factors, max).nlargest(_WORST).index]
    return table(
        ["Network", "Precision", "Measured, ms", "Predicted, ms"],
        (
            (row.network, row.precision, number(row.published_ms), number(row.predicted_ms))
            for row in worst.itertuples()
        ),
    )


def _withheld(rows: pd.DataFrame) -> str:
    withheld = rows[rows["predicted_ms"].isna()].drop_duplicates(["network", "precision"])
    lines = withheld[["network", "precision", "prediction_reason"]].to_numpy()
    return table(["Network", "Precision", "Why"], lines.tolist())


def _coefficients(fitted: Fit) -> str:
    def line(chip: str, precision: str) -> list[str]:
        own = fitted.chips[chip]
        names = "call", f"estimate_{precision}", f"gmacs_{precision}", "io_mb"
        bands = (f"{own.band(design):.2f}" for design in ("no attention", "attention"))
        return [_title(chip), precision, *(f"{own.coefficients[n]:.3f}" for n in names), *bands]

    header = ["Chip", "Computed in", "Call, ms", "Per estimated ms", "Per billion MACs"]
    header += ["Per MB in and out", "Band", "Band with attention"]
    return table(
        header,
        (
            line(chip, precision)
            for chip, own in fitted.chips.items()
            for precision in fitted.precisions
            if f"estimate_{precision}" in own.coefficients
        ),
    )
