"""Time by operator, for each model and over all of them. Measured profiles only."""

from npubench.analysis import details
from npubench.analysis.view import View
from npubench.report import columns as c
from npubench.report.blocks import Table, table

_CUTS = (
    ("type", ["op_type"], [c.OPERATOR]),
    ("type and shape", ["op_type", "shapes"], [c.OPERATOR, c.SHAPES]),
)


def totals(view: View, most: int) -> list[Table]:
    return _tables(view, ["device"], "All models on {0}", most, folded=False)


def per_model(view: View, most: int) -> list[Table]:
    return _tables(view, details.KEY, "{0} {1} on {2}", most, folded=True)


def _tables(view: View, within: list[str], name: str, most: int, *, folded: bool) -> list[Table]:
    cuts = [
        (
            cut,
            dict(
                iter(
                    details.time_by(view.measured_profiles, within, by).groupby(within, sort=False)
                )
            ),
            columns,
        )
        for cut, by, columns in _CUTS
    ]
    return [
        made
        for key in cuts[0][1]
        for cut, groups, columns in cuts
        for made in table(
            f"{name.format(*key)}, by {cut}",
            groups[key],
            [*columns, *c.COSTS],
            most=most,
            folded=folded,
        )
    ]
