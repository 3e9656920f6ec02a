"""The measured profiles by kind of work, for the sentences and the figure to agree on."""

import pandas as pd

from npubench.analysis import words
from npubench.analysis.view import View
from npubench.models.graph.products import is_product

PRODUCTS, OTHERS = "convolutions and matrix products", "other operators"
CONVERSION, IO = "conversion", "input and output"
KINDS = [PRODUCTS, OTHERS, CONVERSION, IO]


def shares(view: View) -> pd.DataFrame:
    """For each model in focus on each device: the percent of each kind, and their `overhead`."""
    rows, key = view.in_focus(view.measured_profiles), ["label", "scheme", "device"]
    if not rows["share_pct"].any():
        return pd.DataFrame(columns=[*key, *KINDS, "overhead"])
    computing = rows["op_type"].map(lambda op_type: PRODUCTS if is_product(op_type) else OTHERS)
    rows = rows.assign(
        work=rows["kind"].map({"conversion": CONVERSION, "io": IO}).fillna(computing)
    )
    # A device that compiles for each mode has a profile for each.
    by_mode = rows.pivot_table(
        "share_pct", [*key, "compile_mode"], "work", aggfunc="sum", fill_value=0, sort=False
    )
    table = by_mode.groupby(key, sort=False).mean().reindex(columns=KINDS, fill_value=0)
    return table.assign(overhead=table[CONVERSION] + table[IO]).reset_index()


def span(percents: pd.Series) -> str:
    return words.span(f"{percents.min():.0f}%", f"{percents.max():.0f}%")
