"""Why a run is slow: the rules that hold for a study's cell and for another tool's file alike.

A finding's `cost_pct` is a share of what its `cost_of` names, since only a profile from real
hardware can put it in terms of time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from npubench.analysis.remedies import schemes
from npubench.finding import Finding
from npubench.store.records import Check, Evidence, OperatorCost
from npubench.store.results import Reading

FLOAT_EDGES = Finding.of("converted_edges", *schemes("u8_io"), bits=8)
# A smaller share than this is no finding.
NOTABLE = 0.05


def ranked(findings: Iterable[Finding], evidence: Evidence) -> list[Finding]:
    """Reasons to distrust the time first, and then what costs the most time."""

    def rank(finding: Finding) -> tuple[bool, bool, float]:
        doubts, timed = finding.topic in ("too_fast", "unused"), finding.get("cost_of") == "time"
        return not doubts, not timed, -(finding.get("cost_pct") or 0)

    return [
        finding.having(evidence=finding.get("evidence") or evidence)
        for finding in sorted(findings, key=rank)
    ]


def shares(costs: Iterable[OperatorCost]) -> dict[str, float] | None:
    sums = dict.fromkeys(("compute", "conversion", "io"), 0.0)
    for cost in costs:
        sums[cost.kind] += cost.cost
    total = sum(sums.values())
    return {kind: value / total for kind, value in sums.items()} if total else None


def cost(share: float, whole: str = "time") -> dict[str, Any]:
    """The values of a finding that costs this share of the time, or of another whole."""
    return {"cost_pct": 100 * share, "cost_of": whole}


def cpu_share(costs: Sequence[OperatorCost]) -> float:
    on_cpu = sum(operator.cost for operator in costs if operator.on_cpu)
    return on_cpu and on_cpu / sum(operator.cost for operator in costs)


def breakdown(
    costs: Sequence[OperatorCost], accelerator: str | None, edges: Finding = FLOAT_EDGES
) -> Iterator[Finding]:
    """What a profile shows. `edges` is how the caller can spare an accelerator its conversions."""
    split = shares(costs) or {}
    if split.get("conversion", 0) >= NOTABLE:
        on_cpu = Finding.of("no_cpu_kernels", *schemes("fp32", "u8_io", "dynamic"))
        cause = edges if accelerator else on_cpu
        yield Finding.of("conversion", cause, profiled=True, **cost(split["conversion"]))
    if split.get("io", 0) >= NOTABLE:
        yield Finding.of("io", **cost(split["io"]))
    if split.get("compute", 0) >= NOTABLE:
        computing = [operator for operator in costs if operator.kind == "compute"]
        top = max(computing, key=lambda operator: operator.cost)
        share = split["compute"] * top.cost / sum(operator.cost for operator in computing)
        yield Finding.of("compute", name=top.name, share=share, **cost(split["compute"]))


def placement(
    fallback: Finding, counts: Check | Reading, costs: Sequence[OperatorCost]
) -> Iterator[Finding]:
    """What the work on the CPU costs. `fallback` names the accelerator, and any known causes."""
    place, macs_pct = fallback.get("accelerator"), fallback.get("macs_pct")
    pieces = counts.partitions if (counts.partitions or 1) > 1 else None
    known = fallback.having(pieces=pieces)
    if counts.device_ops == 0 and (place or counts.evidence == "imported"):
        yield replace(known, kind="unused").having(**cost(1, "operators"))
    elif place and counts.cpu_ops and counts.device_ops:
        total = counts.cpu_ops + counts.device_ops
        known = known.having(cpu_ops=counts.cpu_ops, total=total)
        if share := cpu_share(costs):
            yield known.having(**cost(share))
        elif macs_pct and macs_pct > 100 * counts.cpu_ops / total:
            yield known.having(cost_pct=macs_pct, cost_of="macs")
        else:
            yield known.having(**cost(counts.cpu_ops / total, "operators"))
    elif place and pieces:
        yield replace(known, kind="fallback.graphs")
