"""What was measured: times, verdicts, the warnings about them, and energy."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis import words
from npubench.analysis.verdicts import TOO_FAST
from npubench.analysis.view import View
from npubench.analysis.words import capitalized, counted, listing, number, out_of
from npubench.config.scenarios import BACK_TO_BACK

MOST_WORKLOADS = 3


def best_times(view: View) -> list[pd.DataFrame]:
    """For each workload in focus, the fastest trusted cell of each family of devices."""
    groups = view.in_focus(view.eligible(view.timed)).groupby("work", sort=False)
    return [
        rows.loc[[view.best(own).name for _, own in rows.groupby("family", sort=False)]]
        for _, rows in groups
    ]


def fastest(view: View) -> Iterator[str]:
    workloads = best_times(view)
    for rows in workloads[:MOST_WORKLOADS]:
        for row in rows.itertuples():
            yield took(view, row)
            # The tables have these for the other workloads.
            yield from remarks(row) if rows is workloads[0] else ()
    if len(workloads) > MOST_WORKLOADS:
        yield f"The tables have {counted(len(workloads) - MOST_WORKLOADS, 'more workload')}."


def took(view: View, row: Any) -> str:
    bounds, names = words.latency_interval(row), view.names
    doubt = f"95% interval {bounds}" if bounds else "one round, so no interval"
    tried = view.timed[(view.timed["work"] == row.work) & (view.timed["family"] == row.family)]
    time = f"{words.latency(row)} ms ({doubt})"
    if len(tried.drop_duplicates(["label", "scheme"])) == 1:
        return f"On {names.place(row)}, {names.model(row)} took {time}."
    among = (
        "" if len(view.eligible(tried)) == len(tried) else ", of the set-ups that can be trusted"
    )
    return (
        f"On {names.place(row)}, {names.workload(row.label)} had its lowest median time "
        f"{names.explained_scheme(row)}: {time}{among}."
    )


def remarks(row: Any) -> Iterator[str]:
    """The rate of one measured time, and what a reader must know of its set-up."""
    if pd.notna(row.gops):
        tops = {"the advertised peak": row.peak_pct, "the measured ceiling": row.ceiling_pct}
        shares = [f"{number(pct, 2)}% of {top}" for top, pct in tops.items() if pd.notna(pct)]
        rate = f"{words.rate(row)} billion operations a second (GOPS)"
        yield f"That is {', or '.join([rate, *shares])}."
    if row.status == "fallback":
        yield "Part of it ran on the CPU."
    if pd.notna(row.demands):
        yield f"That set-up needs {row.demands}."


def verdicts(view: View) -> Iterator[str]:
    judged = view.verdicts[view.verdicts["ratio"].notna()]
    for _, rows in judged.groupby("device", sort=False):
        shown = view.in_focus(rows).head(MOST_WORKLOADS)
        for row in shown.itertuples():
            yield f"{verdict(view, row)}."
            yield from [row.reason] if pd.notna(row.reason) else ()
        if len(rows) > len(shown):
            yield f"{tally(view, rows)}."
    if labels := [row.label for row in view.verdicts.itertuples() if row.doubted]:
        workloads = listing(map(view.names.workload, labels), MOST_WORKLOADS)
        yield f"There is no verdict on {workloads}, since a device's times are {TOO_FAST}."
    unjudged = view.verdicts[~view.verdicts["device"].isin(judged["device"])]
    unreal = view.cells[~view.cells["silicon"]].dropna(subset="evidence")["device"].unique()
    names = [name for name in unjudged["device"] if name in unreal]
    if names and view.cells["latency_ms"].notna().any():
        kinds = listing(f"the {view.devices[name].kind}" for name in names)
        yield f"Since {kinds} was not timed, this study can't say whether it is faster."


def verdict(view: View, row: Any) -> str:
    """One row of the verdicts. It has no full stop, so that it can be a title."""
    device, baseline = map(view.names.device, (row.device, row.baseline))
    subject = view.names.workload(row.label)
    subject += "" if row.scenario == BACK_TO_BACK else f" (scenario {row.scenario})"
    ratio, bounds = words.ratio(row), words.ratio_interval(row)
    bounds = bounds and f" (95% interval {bounds})"
    fallen = view.timed[view.timed["falls_back"]].itertuples()
    if (row.label, row.device, row.scheme) in {(c.label, c.device, c.scheme) for c in fallen}:
        device += ", with the CPU doing part of the work,"
    runs = f"{capitalized(device)} runs {subject}"
    if row.verdict == "faster":
        return f"{runs} {ratio} times as fast as {baseline}{bounds}"
    claim = {
        "slower": f"{runs} more slowly than {baseline}",
        "same": f"{runs} as fast as {baseline}",
    }.get(row.verdict, f"It is not clear whether {device} runs {subject} faster than {baseline}")
    return f"{claim}: at {ratio} times its speed{bounds}"


def tally(view: View, rows: pd.DataFrame) -> str:
    """How often one device got each verdict, with no full stop."""
    wording = {"same": "as fast", "inconclusive": "neither clearly faster nor slower"}
    device = view.names.device(rows["device"].iloc[0], "The")
    counts = [
        f"{wording.get(name, name)} in {out_of(count, len(rows), 'comparison')}"
        for name, count in rows["verdict"].value_counts().items()
    ]
    return f"{device} is {listing(counts)}"


def timing_warnings(view: View, warnings: pd.DataFrame) -> Iterator[str]:
    """One text for each kind of warning."""
    timed = int(view.all_cells["latency_ms"].notna().sum())
    for _, rows in warnings.groupby("kind", sort=False):
        first = rows.iloc[0]
        scope = f"The time of {view.names.cell(first)} has a warning."
        if len(rows) > 1:
            cells = capitalized(out_of(len(rows), timed, "timed cell"))
            scope = f"{cells} have the same warning, such as {view.names.cell(first)}."
        yield f"{scope} {first['text']}"


def energy(view: View) -> Iterator[str]:
    if "energy" not in view.study.config:
        return
    cells = view.eligible(view.swept.dropna(subset="latency_ms"))
    known = cells[cells["energy_j"].notna()]
    if known.empty:
        # A cold start is never metered, so any other cell's reason says more.
        reasons = cells.sort_values("scenario", key=lambda ways: ways == "cold")["energy_reason"]
        yield from (f"The energy is unknown. {why}" for why in reasons.dropna()[:1])
    groups = list(view.in_focus(known).groupby(["label", "device"], sort=False))
    for _, rows in groups[: 2 * MOST_WORKLOADS]:
        row = rows.loc[rows["energy_j"].idxmin()]
        net_j = number(row["net_energy_j"])
        net = f", or {net_j} J net of idle" if net_j else ""
        yield (
            f"One run of {view.names.cell(row)} takes {number(row['energy_j'])} J{net}, "
            f"by the sensor {row['energy_rail']}."
        )
        yield from rows["energy_reason"].loc[[row.name]].dropna()
