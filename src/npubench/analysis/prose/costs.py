"""Where the measured time goes, and the most that a device can do."""

from collections.abc import Iterator

from npubench.analysis import ceilings, work
from npubench.analysis.prose.speed import MOST_WORKLOADS
from npubench.analysis.view import View
from npubench.analysis.words import estimate, listing, number

_NOTABLE_SHARE_PCT = 10


def profiles(view: View) -> Iterator[str]:
    groups = list(work.shares(view).groupby("device", sort=False))
    for device, rows in groups[: 2 * MOST_WORKLOADS]:
        span = work.span(rows[work.PRODUCTS])
        models = listing(map(view.names.workload, rows["label"]), 3)
        yield (
            f"On {view.names.device(device)}, {work.PRODUCTS} take {span} of the profiled time of "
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
