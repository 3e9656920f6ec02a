"""The operators that fell back, grouped by their cause and weighed by their arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass

from npubench.analysis.words import counted, listing, number
from npubench.grouping import grouped
from npubench.importers.kinds import work_kind
from npubench.store.records import Operator

_MOST_CAUSES = 3
# Where no cure is known: for a device that took some of the operators, and one that took none.
MOVE_THEM = "Replace or remove the operators that fall back, or move them to the graph's ends."
OTHER_SCHEME = (
    "Try another scheme, since many devices take only some types; or replace the operators."
)


@dataclass(frozen=True)
class Fallback:
    """The operators that are on the CPU for one reason."""

    # The operator that is to blame, and how many others are, in words.
    root: str
    reason: str
    next_step: str
    count: int
    macs_pct: float | None
    # Whether they only convert or move data, which is rarely a cause.
    follows: bool


def macs_pct(part: Sequence[Operator], operators: Sequence[Operator]) -> float | None:
    """The share of the multiply-adds. None if there are none, or if any are unknown."""
    if any(operator.macs is None for operator in operators):
        return None
    own, total = (sum(one.macs or 0 for one in side) for side in (part, operators))
    return 100 * own / total if total else None


def cpu_macs_pct(operators: Sequence[Operator]) -> float | None:
    fallen = [operator for operator in operators if operator.on_cpu]
    return macs_pct(fallen, operators) if fallen else 0.0


def by_cause(operators: Sequence[Operator]) -> list[Fallback]:
    """The most arithmetic first, and then the most operators."""
    found = []
    for group in grouped((one for one in operators if one.reason), lambda one: one.reason):
        first = max(group, key=lambda one: (one.macs or 0, work_kind(one.op_type) == "compute"))
        roots = {one.root or one.name for one in group}
        others = f" and {len(roots) - 1} more" if len(roots) > 1 else ""
        found.append(
            Fallback(
                root=(first.root or f"{first.op_type} '{first.name}'") + others,
                reason=first.reason,
                next_step=first.cure,
                count=len(group),
                macs_pct=macs_pct(group, operators),
                follows=not first.cure and work_kind(first.op_type) != "compute",
            )
        )
    return sorted(found, key=lambda one: (one.follows, -(one.macs_pct or 0), -one.count))


def causes(operators: Sequence[Operator]) -> str:
    """The main causes, in sentences."""
    main, sentences = _main(operators), []
    for group in main:
        weights = [counted(group.count, "operator")] if group.count > 1 else []
        if group.macs_pct:
            weights.append(f"{number(group.macs_pct, 2)}% of the MACs")
        weight = f" ({listing(weights)})" if weights and len(main) > 1 else ""
        sentences.append(f"{group.root}: {group.reason}{weight}.")
    return " ".join(sentences)


def next_step(operators: Sequence[Operator]) -> str:
    """For the main causes. Empty if no cure is known."""
    return " ".join(dict.fromkeys(group.next_step for group in _main(operators) if group.next_step))


def cure(operators: Sequence[Operator]) -> str:
    """As `next_step`, but never empty."""
    took_some = any(not operator.on_cpu for operator in operators)
    return next_step(operators) or (MOVE_THEM if took_some else OTHER_SCHEME)


def _main(operators: Sequence[Operator]) -> list[Fallback]:
    groups = by_cause(operators)
    return [group for group in groups if not group.follows][:_MOST_CAUSES] or groups[:1]
