"""What "best" means. The report, its verdicts, the search and its final rounds all ask here.

1. A set-up is eligible if it has a result, passes the gate, and is not too fast to be true.
2. A checked answer goes before an unchecked one. An estimate leaves out the CPU's work, so a
   set-up that is wholly on the device goes before an estimated one that falls back.
3. Then the fastest wins. But a change that does nothing wins half of the time, so the plainest
   set-up that the fastest doesn't clearly beat is preferred.

No chip has confirmed that a gain in an estimate as small as the margin is real.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from npubench.analysis import latency, ratios, status, too_fast
from npubench.models.schemes.catalog import converts, scheme_of
from npubench.specs import Cell, Scheme
from npubench.store.results import Result, Study

# The settings that change how a workload is written, and not what it computes.
SET_UP = ("rewrites", "pad", "form")
# Estimates come in whole microseconds, so a gain of one says nothing.
_LEAST_ESTIMATED_GAIN_MS = 0.0015
# Errors this close are the same error.
_SAME_DB = 0.1

Key = TypeVar("Key")


@dataclass(frozen=True, kw_only=True)
class Contender:
    """What the choice needs to know of a set-up."""

    ms: float | None
    measured: bool = False
    # Without them, a difference counts once it passes the margin.
    rounds: Sequence[ratios.RoundTime] = ()
    # Whether it has no result, or misses the gate.
    rejected: bool = False
    too_fast: bool = False
    checked: bool = True
    falls_back: bool = False
    scheme: str = ""
    # How many things a user has to change to get it.
    changes: int = 0


def eligible(contender: Contender) -> bool:
    return not contender.rejected and not contender.too_fast


def best(contenders: Mapping[Key, Contender], margin_pct: float) -> Key:
    """The key of the best contender, which is eligible if any is."""
    return ranked(contenders, margin_pct)[0]


def ranked(contenders: Mapping[Key, Contender], margin_pct: float) -> list[Key]:
    """The best first. Equal ones stay in their order."""
    order = sorted(contenders, key=lambda key: (_tier(contenders[key]), _ms(contenders[key])))
    ties = [key for key in order if _ties(contenders[key], contenders[order[0]], margin_pct)]
    return list(dict.fromkeys([*sorted(ties, key=lambda key: contenders[key].changes), *order]))


def beats(first: Contender, second: Contender, margin_pct: float) -> bool:
    """Whether the first is clearly faster: by their rounds if those give an interval."""
    if min(len(first.rounds), len(second.rounds)) > 1:
        return ratios.ratio(second.rounds, first.rounds).verdict(margin_pct) == "faster"
    return _leads(first, second, margin_pct)


def unbeaten(points: Sequence[tuple[float, float]]) -> list[int]:
    """The (ms, SNR) pairs that no other beats in both, by their positions, the fastest first."""
    kept, best_db = [], -math.inf
    for index in sorted(range(len(points)), key=lambda i: (points[i][0], -points[i][1])):
        if points[index][1] > best_db + _SAME_DB:
            kept.append(index)
            best_db = points[index][1]
    return kept


def scheme_changes(scheme: Scheme) -> int:
    return sum([converts(scheme), bool(scheme.wider), scheme.edges == "integer"])


def contenders_of(study: Study) -> list[Contender]:
    """One for each result. A setting counts as a change if it is not the first one listed."""
    doubted, starts = too_fast.doubted(study), dict[tuple[str, str], Cell]()

    def contender(position: int, result: Result) -> Contender:
        cell, measured = result.cell, latency.is_measured(result)
        start = starts.setdefault((study.labels.workload(cell, SET_UP), cell.device.family), cell)
        changed = {name for name, _ in _settings(cell).items() ^ _settings(start).items()}
        own_status = status.status_of(result, study.gate)
        return Contender(
            ms=ratios.compared_ms(result) if measured else _estimate_ms(result),
            measured=measured,
            rounds=ratios.rounds_of(result) if measured else (),
            rejected=own_status in ("inaccurate", *status.NO_RESULT),
            too_fast=position in doubted,
            checked=result.check.accuracy is not None,
            falls_back=status.fell_back(result),
            scheme=cell.scheme,
            changes=len(cell.workload.rewrites) + len(changed) + scheme_changes(scheme_of(cell)),
        )

    return [contender(position, result) for position, result in enumerate(study.results)]


def _estimate_ms(result: Result) -> float | None:
    return latency.estimate_without_tables(result) or latency.time_of(result)


def _settings(cell: Cell) -> dict[str, object]:
    return {**cell.workload.params, **cell.device.target.options}


def _tier(contender: Contender) -> tuple[bool, bool, bool]:
    partly_estimated = contender.falls_back and not contender.measured
    return not eligible(contender), not contender.checked, partly_estimated


def _ms(contender: Contender) -> float:
    return contender.ms or math.inf


def _leads(first: Contender, second: Contender, margin_pct: float) -> bool:
    least_ms = 0 if first.measured else _LEAST_ESTIMATED_GAIN_MS
    return _ms(second) > max(_ms(first) * (1 + margin_pct / 100), _ms(first) + least_ms)


def _ties(other: Contender, fastest: Contender, margin_pct: float) -> bool:
    # Another scheme is other arithmetic, so its lead is believed even where the rounds are noisy.
    wins = beats if other.scheme == fastest.scheme else _leads
    return _tier(other) == _tier(fastest) and not wins(fastest, other, margin_pct)
