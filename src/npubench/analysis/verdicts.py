"""Each device against the baseline, and each mode against its device's first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from npubench.analysis import latency, ratios
from npubench.analysis.best import Contender, best, eligible
from npubench.analysis.columns import parameter_column
from npubench.analysis.details import frame_of
from npubench.analysis.reasons import reason_of
from npubench.analysis.wording.accuracy import TO_RUN_IT
from npubench.analysis.words import counted
from npubench.grouping import grouped
from npubench.store.results import Result, Study

TOO_FAST = "too fast to be true"
# The last is not published. It is true where a doubted time leaves no verdict.
_COLUMNS = (
    *("scenario", "device", "baseline", "ratio", "ratio_lo", "ratio_hi", "verdict", "reason"),
    *("rounds", "rounds_needed", "pairing", "scheme", "mode", "latency_ms"),
    *("baseline_scheme", "baseline_mode", "baseline_ms", "label", "doubted"),
)


# The cells of one device and those of the baseline, by their positions, and their scenario.
_Contest = tuple[list[int], list[int], str | None]


def devices_frame(study: Study, contenders: Sequence[Contender]) -> pd.DataFrame:
    """A row for each workload, scenario and device other than the baseline."""
    cells = {i: r.cell for i, r in _swept(study) if not r.check.predict_only}

    def within(positions: list[int], scenario: str | None) -> list[int]:
        """A cell that is not timed has no scenario, and counts for every scenario."""
        return [i for i in positions if cells[i].scenario in (scenario, None)]

    def contests() -> Iterator[_Contest]:
        for workload in grouped(cells, lambda i: study.labels.workload(cells[i])):
            bases = [i for i in workload if cells[i].device.name in study.baseline]
            others = [i for i in workload if cells[i].device.name not in study.baseline]
            scenarios = dict.fromkeys(filter(None, (cells[i].scenario for i in workload)))
            for own in grouped(others, lambda i: cells[i].device.name):
                for scenario in scenarios or [None]:
                    yield within(own, scenario), within(bases, scenario), scenario

    return _frame(study, (contest for contest in contests() if contest[0]), contenders)


def modes_frame(study: Study, contenders: Sequence[Contender]) -> pd.DataFrame:
    """A row for each model, device and scenario in each mode but the first."""
    cells, model = {i: r.cell for i, r in _swept(study) if r.rounds}, study.labels.model
    groups = grouped(cells, lambda i: (model(cells[i]), cells[i].device.name, cells[i].scenario))
    contests = (([i], group[:1], cells[i].scenario) for group in groups for i in group[1:])
    # One model's modes give one answer, so the error gate has nothing to choose between.
    ungated = [replace(contender, rejected=False) for contender in contenders]
    return _frame(study, contests, ungated, gated=False)


def _swept(study: Study) -> Iterator[tuple[int, Result]]:
    return (pair for pair in enumerate(study.results) if pair[0] not in study.ladder_only)


def _frame(
    study: Study,
    contests: Iterable[_Contest],
    contenders: Sequence[Contender],
    *,
    gated: bool = True,
) -> pd.DataFrame:
    labels, rows = study.labels, []
    names: dict[str, None] = {}
    for own, bases, scenario in contests:
        cell = study.results[own[0]].cell
        params = {parameter_column(name): value for name, value in cell.workload.params.items()}
        params = {f"param_{name}" if name in _COLUMNS else name: v for name, v in params.items()}
        names |= dict.fromkeys(params)
        row = {"workload": cell.workload.name, "label": labels.workload(cell), "scenario": scenario}
        judged = _judged(study, (own, bases), contenders, gated)
        rows.append(params | row | {"device": cell.device.name} | judged)
    return frame_of(rows, ["workload", *names, *_COLUMNS], dict.fromkeys(names, "object"))


def _judged(
    study: Study, sides: Sequence[list[int]], contenders: Sequence[Contender], gated: bool
) -> dict[str, Any]:
    own, bases = ([study.results[i] for i in side] for side in sides)
    timed = [
        {i: contenders[i] for i in side if contenders[i].measured and not contenders[i].rejected}
        for side in sides
    ]
    (mine, my_rivals), (base, base_rivals) = (_best_of(study, side) for side in timed)
    fastest = (min(side, key=lambda i: contenders[i].ms or 0) for side in timed if side)
    reasons = [
        f"A time of {study.results[i].cell.device.name} is {TOO_FAST}, so it is left out."
        for i in fastest
        if contenders[i].too_fast
    ]
    name = bases[0].cell.device.name if bases else next(iter(study.baseline), None)
    row: dict[str, Any] = {"baseline": name, "verdict": "inconclusive", "doubted": False}
    if mine:
        row |= {"scheme": mine.cell.scheme, "mode": mine.cell.mode}
        row["latency_ms"] = latency.median_ms(mine)
    if base:
        cell = base.cell
        row |= {"baseline": cell.device.name, "baseline_ms": latency.median_ms(base)}
        row |= {"baseline_scheme": cell.scheme, "baseline_mode": cell.mode}
    if not mine or not base:
        pairs = zip((own, bases), timed, strict=True)
        untimed = [_why_untimed(study, results) for results, usable in pairs if not usable]
        reason = " ".join(dict.fromkeys(untimed[:1] or reasons))
        return row | {"reason": reason, "doubted": not untimed}
    rounds = ratios.rounds_of(base), ratios.rounds_of(mine)
    ratio, margin = ratios.ratio(*rounds), study.same_within_pct
    # The best of several set-ups is partly lucky, so that end of the interval is widened.
    comparisons = my_rivals, base_rivals
    verdict = ratio.verdict(margin, comparisons)
    low, high = ratio.bounds(comparisons) or (None, None)
    row |= {"ratio": ratio.value, "ratio_lo": low, "ratio_hi": high, "verdict": verdict}
    row |= {"rounds": ratio.rounds, "pairing": ratio.pairing}
    if verdict == "inconclusive":
        row["rounds_needed"] = needed = ratio.rounds_needed(margin, max(comparisons))
        reasons.append(_more_rounds(ratio.rounds, needed, margin))
    if not ratios.on_one_machine(*rounds):
        reasons.append("The two ran on different machines.")
    elif ratio.pairing == "none":
        reasons.append("The two were not timed together; `--forcerun time` does that.")
    reasons += [
        f"{r.cell.device.name} leaves {counted(r.check.cpu_ops, 'operator')} to the CPU."
        for r in (mine, base)
        if gated and r.cell.device.accelerator and r.check.cpu_ops
    ]
    if gated and any(side.check.uncompared for side in (mine, base)):
        reasons.append("The answers were not checked.")
    return row | {"reason": " ".join(reasons) or None}


def _best_of(study: Study, timed: Mapping[int, Contender]) -> tuple[Result | None, int]:
    """With the number of set-ups that chance alone could have made the best."""
    if not (rivals := {i: rival for i, rival in timed.items() if eligible(rival)}):
        return None, 0
    position = best(rivals, study.same_within_pct)
    rounds = rivals.pop(position).rounds
    intervals = (ratios.ratio(rounds, rival.rounds).bounds() for rival in rivals.values())
    close = sum(not bounds or bounds[1] >= 1 for bounds in intervals)
    return study.results[position], 1 + close


def _more_rounds(rounds: int, needed: int | None, margin: float) -> str:
    if rounds < 2:
        return "One round gives no interval. Raise timing.rounds."
    if needed:
        return f"It would take about {needed} rounds to tell."
    return f"The difference is too near the margin of {margin:g}% for any number of rounds to tell."


def _why_untimed(study: Study, results: Sequence[Result]) -> str:
    if not results:
        return "The baseline has no cell for this workload."
    name = results[0].cell.device.name
    if any(map(latency.is_measured, results)):
        return f"No set-up of {name} that was timed passes the error gate."
    if any(r.check.compile_only for r in results):
        return f"{name} was only compiled. {TO_RUN_IT}"
    if any(r.check.evidence and not r.cell.device.target.silicon for r in results):
        return f"{name} is not real hardware here, and an estimate can't be set against a time."
    return f"{name} was not timed. {reason_of(results[0], study)}".strip()
