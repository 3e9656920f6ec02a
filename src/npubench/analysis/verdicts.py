"""Each device against the baseline, and each mode against its device's first."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from npubench.analysis import facts, latency, ratios
from npubench.analysis.columns import parameter_column
from npubench.analysis.details import frame_of
from npubench.analysis.status import reason_of, status_of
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


def devices_frame(study: Study) -> pd.DataFrame:
    """A row for each workload, scenario and device other than the baseline."""

    def contests() -> Iterator[tuple[list[Result], list[Result], str | None]]:
        swept = [r for i, r in enumerate(study.results) if i not in study.ladder_only]
        swept = [r for r in swept if not r.check.predict_only]
        for results in grouped(swept, lambda r: study.labels.workload(r.cell)):
            bases = [r for r in results if r.cell.device.name in study.baseline]
            others = [r for r in results if r.cell.device.name not in study.baseline]
            ways = dict.fromkeys(filter(None, (r.cell.scenario for r in results)))
            for own in grouped(others, lambda r: r.cell.device.name):
                for way in ways or [None]:
                    yield _in(own, way), _in(bases, way), way

    return _frame(study, (contest for contest in contests() if contest[0]))


def modes_frame(study: Study) -> pd.DataFrame:
    """A row for each model, device and scenario in each mode but the first."""
    labels = study.labels
    timed = [r for i, r in enumerate(study.results) if r.rounds and i not in study.ladder_only]
    groups = grouped(timed, lambda r: (labels.model(r.cell), r.cell.device.name, r.cell.scenario))
    # One model's modes give one answer, so the error gate has nothing to choose between.
    contests = (([r], group[:1], r.cell.scenario) for group in groups for r in group[1:])
    return _frame(study, contests, gated=False)


@dataclass(frozen=True)
class _Side:
    best: Result
    rounds: list[ratios.RoundTime]
    # The set-ups that chance alone could have made the best.
    contenders: int


def _frame(
    study: Study,
    contests: Iterable[tuple[list[Result], list[Result], str | None]],
    *,
    gated: bool = True,
) -> pd.DataFrame:
    labels, rows = study.labels, []
    names: dict[str, None] = {}
    doubted = {id(study.results[position]) for position in facts.doubted(study)}
    for own, bases, way in contests:
        cell = own[0].cell
        params = {parameter_column(name): value for name, value in cell.workload.params.items()}
        params = {f"param_{name}" if name in _COLUMNS else name: v for name, v in params.items()}
        names |= dict.fromkeys(params)
        row = {"workload": cell.workload.name, "label": labels.workload(cell), "scenario": way}
        judged = _judged(study, own, bases, gated, doubted)
        rows.append(params | row | {"device": cell.device.name} | judged)
    return frame_of(rows, ["workload", *names, *_COLUMNS], dict.fromkeys(names, "object"))


def _judged(
    study: Study, own: list[Result], bases: list[Result], gated: bool, doubted: Container[int]
) -> dict[str, Any]:
    """`doubted` holds the `id` of each result that is too fast to be true."""
    timed = [_timed(study, results, gated) for results in (own, bases)]
    mine, base = (_best([r for r in results if id(r) not in doubted]) for results in timed)
    reasons = [
        f"A time of {results[0].cell.device.name} is {TOO_FAST}, so it is left out."
        for results in timed
        if results and id(min(results, key=ratios.compared_ms)) in doubted
    ]
    name = bases[0].cell.device.name if bases else next(iter(study.baseline), None)
    row: dict[str, Any] = {"baseline": name, "verdict": "inconclusive", "doubted": False}
    if mine:
        cell = mine.best.cell
        row |= {"scheme": cell.scheme, "mode": cell.mode}
        row["latency_ms"] = latency.median_ms(mine.best)
    if base:
        cell = base.best.cell
        row |= {"baseline": cell.device.name, "baseline_ms": latency.median_ms(base.best)}
        row |= {"baseline_scheme": cell.scheme, "baseline_mode": cell.mode}
    if not mine or not base:
        pairs = zip((own, bases), timed, strict=True)
        untimed = [_why_untimed(study, results) for results, usable in pairs if not usable]
        reason = " ".join(dict.fromkeys(untimed[:1] or reasons))
        return row | {"reason": reason, "doubted": not untimed}
    ratio, margin = ratios.ratio(base.rounds, mine.rounds), study.same_within_pct
    # The best of several set-ups is partly lucky, so that end of the interval is widened.
    comparisons = mine.contenders, base.contenders
    verdict, (low, high) = (
        ratio.verdict(margin, comparisons),
        ratio.bounds(comparisons) or (None, None),
    )
    row |= {"ratio": ratio.value, "ratio_lo": low, "ratio_hi": high, "verdict": verdict}
    row |= {"rounds": ratio.rounds, "pairing": ratio.pairing}
    if verdict == "inconclusive":
        row["rounds_needed"] = needed = ratio.rounds_needed(margin, max(comparisons))
        reasons.append(_more_rounds(ratio.rounds, needed, margin))
    if not ratios.on_one_machine(base.rounds, mine.rounds):
        reasons.append("The two ran on different machines.")
    elif ratio.pairing == "none":
        reasons.append("The two were not timed together; `--forcerun time` does that.")
    reasons += [
        f"{r.cell.device.name} leaves {counted(r.check.cpu_ops, 'operator')} to the CPU."
        for r in (mine.best, base.best)
        if gated and r.cell.device.accelerator and r.check.cpu_ops
    ]
    if gated and any(side.best.check.uncompared for side in (mine, base)):
        reasons.append("The answers were not checked.")
    return row | {"reason": " ".join(reasons) or None}


def _timed(study: Study, results: Sequence[Result], gated: bool) -> list[Result]:
    return [
        result
        for result in results
        if latency.is_measured(result)
        and not (gated and status_of(result, study.gate) == "inaccurate")
    ]


def _best(results: Sequence[Result]) -> _Side | None:
    if not results:
        return None
    best = min(results, key=ratios.compared_ms)
    rounds = ratios.rounds_of(best)
    rivals = (ratios.ratio(rounds, ratios.rounds_of(r)).bounds() for r in results if r is not best)
    return _Side(best, rounds, 1 + sum(not bounds or bounds[1] >= 1 for bounds in rivals))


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


def _in(results: Iterable[Result], scenario: str | None) -> list[Result]:
    """A cell that is not timed has no scenario, and counts for every scenario."""
    return [result for result in results if result.cell.scenario in (scenario, None)]
