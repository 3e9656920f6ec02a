"""Where the measured time goes, and the most that a device can do."""

from collections.abc import Iterator

import pandas as pd

from npubench.analysis import ceilings
from npubench.analysis.prose.speed import MOST_WORKLOADS
from npubench.analysis.view import View
from npubench.analysis.words import estimate, listing, number, span
from npubench.models.graph.products import is_product

PRODUCTS, OTHERS = "convolutions and matrix products", "other operators"
CONVERSION, IO = "conversion", "input and output"
KINDS = [PRODUCTS, OTHERS, CONVERSION, IO]
_NOTABLE_SHARE_PCT = 10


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


def percent_span(percents: pd.Series) -> str:
    return span(f"{percents.min():.0f}%", f"{percents.max():.0f}%")


def profiles(view: View) -> Iterator[str]:
    groups = list(shares(view).groupby("device", sort=False))
    for device, rows in groups[: 2 * MOST_WORKLOADS]:
        share = percent_span(rows[PRODUCTS])
        models = listing(map(view.names.workload, rows["label"]), 3)
        yield (
            f"On {view.names.device(device)}, {PRODUCTS} take {share} of the profiled time of "
            f"{models}."
        )
        worst = rows.loc[rows["overhead"].idxmax()]
        if worst.overhead >= _NOTABLE_SHARE_PCT:
            which = f" for {view.names.model(worst)}" if len(rows) > 1 else ""
            yield f"Converting and moving data takes {worst.overhead:.0f}%{which}."


def ceilings_reached(view: View) -> Iterator[str]:
    """One sentence for each device and mode whose ceilings are known."""
    shown = view.single_runs.drop_duplicates("series")
    for row in shown.head(2 * MOST_WORKLOADS).itertuples():
        if ceiling := ceilings.of(view.study, row.result):
            parts = [f"{number(gops)} GOPS in {kind}" for kind, gops in ceiling.gops.items()]
            if ceiling.gb_per_s:
                parts.append(f"{number(ceiling.gb_per_s)} GB/s")
            if ceiling.floor_ms:
                floor = (number if row.silicon else estimate)(ceiling.floor_ms)
                parts.append(f"{floor} ms for a trivial call")
            reached, place = listing(parts, 6) or "nothing", view.names.place(row)
            if row.silicon:
                yield f"At best, {place} measured {reached}."
            else:
                yield f"For {place}, the compiler estimates at best {reached}."
