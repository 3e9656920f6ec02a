"""The study's answers about time, as sentences."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from npubench.analysis import words
from npubench.analysis.view import View
from npubench.analysis.words import counted, listing, number
from npubench.config.scenarios import BACK_TO_BACK

MOST_WORKLOADS = 3


def fastest(view: View) -> Iterator[str]:
    right = view.timed[view.timed["status"] != "inaccurate"]
    workloads = list(view.in_focus(right).groupby("label", sort=False))
    for label, rows in workloads[:MOST_WORKLOADS]:
        best = rows.loc[rows.groupby("device", sort=False)["latency_ms"].idxmin()]
        found = [f"{row.scheme} on {row.series}, {_time(row)}" for row in best.itertuples()]
        yield f"Measured best for {label}: {'; '.join(found)}."
    if len(workloads) > MOST_WORKLOADS:
        yield f"The tables have {counted(len(workloads) - MOST_WORKLOADS, 'more workload')}."


def verdicts(view: View) -> Iterator[str]:
    judged = view.verdicts[view.verdicts["ratio"].notna()]
    for device, rows in judged.groupby("device", sort=False):
        shown = view.in_focus(rows).head(MOST_WORKLOADS)
        yield from map(sentence, shown.itertuples())
        if len(rows) > len(shown):
            tally = [f"{verdict} in {n}" for verdict, n in rows["verdict"].value_counts().items()]
            yield f"Of all {len(rows)} comparisons, {device} is {listing(tally)}."
    unjudged = view.verdicts[~view.verdicts["device"].isin(judged["device"])]
    unreal = view.cells[~view.cells["silicon"]].dropna(subset="evidence")["device"].unique()
    if names := [name for name in unjudged["device"] if name in unreal]:
        families = listing(view.devices[name].family or name for name in names)
        opening = f"Whether {families} would beat {unjudged['baseline'].iloc[0]} can't be told"
        stand_ins = listing(view.devices[name].traits.stand_in for name in names)
        yield (
            f"{'No verdict can come' if view.cells['latency_ms'].isna().all() else opening} from "
            f"{stand_ins}, since only measured times are compared. "
            "That needs the same study on the real hardware."
        )
    elif not unjudged.empty and any(result.check.compile_only for result in view.study.results):
        yield "Nothing was timed, since the models were only compiled."


def sentence(row: Any) -> str:
    """One row of the verdicts."""
    subject = row.label if row.scenario == BACK_TO_BACK else f"{row.label} ({row.scenario})"
    ratio, bounds = words.ratio(row), words.ratio_interval(row)
    claim = f"{row.device} runs at {ratio}x the speed of {row.baseline}"
    claim += f" (95% interval {bounds})" if bounds else ""
    verdict = "the same" if row.verdict == "same" else row.verdict
    return f"For {subject}, {claim}: {verdict}." + (
        f" {row.reason}" if pd.notna(row.reason) else ""
    )


def timing_warnings(view: View, found: pd.DataFrame | None = None) -> Iterator[str]:
    timed = view.all_cells["latency_ms"].notna().sum()
    for _, rows in (view.timing_warnings if found is None else found).groupby("kind", sort=False):
        first = rows.iloc[0]
        scope = f"{first['model']} on {first['series']}"
        if len(rows) > 1:
            scope = f"{len(rows)} of {timed} timed cells, such as {scope}"
        yield f"For {scope}: {first['text']}"


def energy(view: View) -> Iterator[str]:
    if "energy" not in view.study.config:
        return
    cells = view.swept[view.swept["latency_ms"].notna() & (view.swept["status"] != "inaccurate")]
    known = cells[cells["energy_j"].notna()]
    if known.empty:
        yield from (f"Unknown. {reason}" for reason in cells["energy_reason"].unique()[:1])
    groups = list(view.in_focus(known).groupby(["label", "device"], sort=False))
    for _, rows in groups[: 2 * MOST_WORKLOADS]:
        row = rows.loc[rows["energy_j"].idxmin()]
        net_j = number(row["net_energy_j"])
        net = f", or {net_j} J net of idle" if net_j else ""
        yield (
            f"{row['model']} on {row['series']} takes {number(row['energy_j'])} J a run{net}, "
            f"on the rail {row['energy_rail']}."
        )
        yield from rows["energy_reason"].loc[[row.name]].dropna()


def _time(row: Any) -> str:
    bounds = words.latency_interval(row)
    notes = [f"95% interval {bounds}"] if bounds else ["one round, so no interval"]
    notes += [f"{words.rate(row)} GOPS"] if pd.notna(row.gops) else []
    notes += [f"{number(row.peak_pct, 2)}% of peak"] if pd.notna(row.peak_pct) else []
    notes += [f"{number(row.ceiling_pct, 2)}% of its ceiling"] if pd.notna(row.ceiling_pct) else []
    notes += [f"needs {row.demands}"] if pd.notna(row.demands) else []
    notes += ["partly on the CPU"] if row.status == "fallback" else []
    return f"{words.latency(row)} ms ({', '.join(notes)})"
