"""The operators that fell back, grouped by their cause and weighed by their arithmetic.

If shapes depend on the data, the MACs are those of the first sample.
"""

from collections.abc import Sequence
from typing import Any

from npubench.analysis.remedies import for_cell, schemes
from npubench.analysis.wording.catalog import advice, advice_key, detail, in_full, untried
from npubench.finding import Finding, Remedy
from npubench.grouping import grouped
from npubench.importers.kinds import work_kind
from npubench.specs import Rules
from npubench.store.records import Failure, Operator
from npubench.store.results import Result

_MOST_CAUSES = 3


def with_remedies(refusal: Finding) -> Finding:
    """The refusal with the remedies that its kind alone decides. The worker has added others."""
    match refusal.kind:
        # A vendor with another limit than the default adds this remedy itself.
        case "rank_too_high" if refusal.get("most") == Rules.most_axes:
            return refusal.having(Remedy("rewrites", "lower_rank"))
        case "too_large" if refusal.get("convolution"):
            names = ["conv_rows", "split_convs"] if refusal.get("sequence") else ["split_convs"]
            return refusal.having(*(Remedy("rewrites", name) for name in names))
        case "no_floats" | "signed_scale":
            return refusal.having(*schemes("u8", "a16w8"))
    causes = tuple(map(with_remedies, refusal.causes))
    return Finding(refusal.kind, refusal.values, refusal.remedies, causes)


def failure_finding(failure: Failure) -> Finding:
    if failure.finding is None:
        return Finding.of("stated", detail=failure.reason)
    return with_remedies(failure.finding)


def failure_words(failure: Failure, result: Result | None = None) -> str:
    """With `result`, they name only the remedies that its cell can take."""
    finding = failure_finding(failure)
    return in_full(for_cell(finding, result) if result else finding)


def macs_pct(part: Sequence[Operator], operators: Sequence[Operator]) -> float | None:
    """The share of the multiply-adds. None if there are none, or if any are unknown."""
    if any(operator.macs is None for operator in operators):
        return None
    own, total = (sum(op.macs or 0 for op in side) for side in (part, operators))
    return 100 * own / total if total else None


def cpu_macs_pct(operators: Sequence[Operator]) -> float | None:
    fallen = [operator for operator in operators if operator.on_cpu]
    return macs_pct(fallen, operators) if fallen else 0.0


def by_cause(operators: Sequence[Operator]) -> list[Finding]:
    """One for each refusal: the most arithmetic first, and then the most operators."""
    findings = []
    for group in grouped((op for op in operators if op.refusal), lambda op: repr(op.refusal)):
        first = max(group, key=lambda op: (op.macs or 0, work_kind(op.op_type) == "compute"))
        assert first.refusal
        refusal = with_remedies(first.refusal)
        others = len({op.root or op.name for op in group}) - 1
        root = first.root or f"{first.op_type} '{first.name}'"
        findings.append(
            Finding.of(
                "refused",
                refusal,
                root=f"{root} and {others} more" if others else root,
                count=len(group),
                macs_pct=macs_pct(group, operators),
                # Converting or moving data is rarely a cause, unless there is a cure for it.
                follows=not advice_key(refusal) and work_kind(first.op_type) != "compute",
            )
        )
    return sorted(findings, key=_importance)


def finding(operators: Sequence[Operator]) -> Finding:
    """The fallback as a whole, with its main causes. It has a cure even where they have none."""
    groups = by_cause(operators)
    main = [group for group in groups if not group.get("follows")][:_MOST_CAUSES] or groups[:1]
    if len(main) > 1:
        main = [_weighed(group) for group in main]
    took_some = any(not operator.on_cpu for operator in operators)
    return Finding.of("fallback" if took_some else "unused", *main, explained=bool(operators))


def row(refused: Finding) -> dict[str, Any]:
    """As tables/fallbacks.csv and `inspect --json` give it."""
    return {**refused.values, "reason": detail(refused.causes[0]), "next_step": untried(refused)}


def operator_row(operator: Operator) -> dict[str, Any]:
    """As tables/operators.csv and `inspect --json` give it."""
    own = {k: v for k, v in vars(operator).items() if k not in ("refusal", "matrix_sizes")}
    refusal = operator.refusal and with_remedies(operator.refusal)
    reason, cure = (detail(refusal), advice(refusal)) if refusal else ("", "")
    return own | {"reason": reason, "cure": cure}


def _importance(refused: Finding) -> tuple[bool, float, int]:
    return refused.get("follows"), -(refused.get("macs_pct") or 0), -refused.get("count")


def _weighed(refused: Finding) -> Finding:
    count = refused.get("count")
    return refused.having(
        several=count if count > 1 else None, macs=refused.get("macs_pct") or None
    )
