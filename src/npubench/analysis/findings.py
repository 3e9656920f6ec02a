"""Why a run is slow and what to change, from whatever is known about it.

Each rule looks at the facts and gives a finding or nothing. Its `cost_pct` is a share of what
its `cost_of` names, since only a profile from real hardware can put it in terms of time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npubench.analysis.remedies import schemes
from npubench.finding import Finding, Remedy
from npubench.grouping import grouped
from npubench.store.records import Evidence, Operator, OperatorCost, Traffic

FLOAT_EDGES = Finding.of("converted_edges", *schemes("u8_io"), bits=8)
_UNTOLD = Finding("fallback")
_NOTABLE = 0.05
# If the known causes leave this share of the time unexplained, that is a finding too.
_UNEXPLAINED = 0.3


@dataclass(frozen=True, kw_only=True)
class Roof:
    """The most that a device can do, and who says so."""

    source: str
    gops: float | None = None
    gb_per_s: float | None = None
    floor_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Facts:
    # How `ms` and `costs` are known: "compiled" makes them estimates.
    evidence: Evidence
    ms: float | None = None
    accelerator_ms: float | None = None
    costs: tuple[OperatorCost, ...] = ()
    accelerator: str | None = None
    device_ops: int | None = None
    cpu_ops: int | None = None
    partitions: int | None = None
    # What is known of why operators are on the CPU.
    fallback: Finding = _UNTOLD
    cpu_macs_pct: float | None = None
    # Why the answer is wrong, if it is.
    inaccuracy: Finding | None = None
    # Those that need more of the study than these facts.
    others: Sequence[Finding] = ()
    narrowed: Sequence[Operator] = ()
    other_precision: Finding | None = None
    traffic: Traffic | None = None
    waiting_share: float | None = None
    macs: int | None = None
    least_bytes: int | None = None
    roof: Roof | None = None
    # The accelerator's tile, and the matrix sizes that are no multiple of it.
    tile: int | None = None
    off_tile: tuple[int, ...] = ()
    # The time of the same cell with integer inputs and outputs, and with its sizes padded.
    integer_io_ms: float | None = None
    padded_ms: float | None = None
    # How the caller can spare the accelerator its conversions, and whether `pad` is a parameter.
    edges: Finding = FLOAT_EDGES
    can_pad: bool = False


def shares(costs: Iterable[OperatorCost]) -> dict[str, float] | None:
    sums = dict.fromkeys(("compute", "conversion", "io"), 0.0)
    for cost in costs:
        sums[cost.kind] += cost.cost
    total = sum(sums.values())
    return {kind: value / total for kind, value in sums.items()} if total else None


def findings(facts: Facts) -> list[Finding]:
    """A wrong answer first, then reasons to distrust the time, then what costs the most time."""

    def rank(finding: Finding) -> tuple[bool, bool, float]:
        doubts, timed = finding.topic in ("too_fast", "unused"), finding.get("cost_of") == "time"
        return not doubts, not timed, -(finding.get("cost_pct") or 0)

    by_rules = (finding for rule in _RULES for finding in rule(facts))
    ranked = [
        finding.having(evidence=finding.get("evidence") or facts.evidence)
        for finding in sorted([*facts.others, *by_rules], key=rank)
    ]
    return [facts.inaccuracy, *ranked] if facts.inaccuracy else ranked


def cost(share: float, whole: str = "time") -> dict[str, Any]:
    """The values of a finding that costs this share of the time, or of another whole."""
    return {"cost_pct": 100 * share, "cost_of": whole}


def cpu_share(costs: Sequence[OperatorCost]) -> float:
    on_cpu = sum(operator.cost for operator in costs if operator.on_cpu)
    return on_cpu and on_cpu / sum(operator.cost for operator in costs)


def _saving(facts: Facts, other_ms: float | None) -> float | None:
    return 1 - other_ms / facts.ms if other_ms and facts.ms else None


def _breakdown(facts: Facts) -> Iterator[Finding]:
    split = shares(facts.costs) or {}
    if split.get("conversion", 0) >= _NOTABLE:
        on_cpu = Finding.of("no_cpu_kernels", *schemes("fp32", "u8_io", "dynamic"))
        cause = facts.edges if facts.accelerator else on_cpu
        yield Finding.of("conversion", cause, profiled=True, **cost(split["conversion"]))
    elif not split and (saved := _saving(facts, facts.integer_io_ms) or 0) >= _NOTABLE:
        yield Finding.of("conversion", facts.edges, **cost(saved))
    if split.get("io", 0) >= _NOTABLE:
        yield Finding.of("io", **cost(split["io"]))
    computing = [operator for operator in facts.costs if operator.kind == "compute"]
    if split.get("compute", 0) >= _NOTABLE:
        top = max(computing, key=lambda operator: operator.cost)
        share = split["compute"] * top.cost / sum(operator.cost for operator in computing)
        yield Finding.of("compute", name=top.name, share=share, **cost(split["compute"]))


def _dispatch(facts: Facts) -> Iterator[Finding]:
    ms, busy_ms, floor_ms = facts.ms, facts.accelerator_ms, facts.roof and facts.roof.floor_ms
    if ms and floor_ms and floor_ms / ms >= _NOTABLE:
        yield Finding.of("dispatch", floor_ms=floor_ms, ms=ms, **cost(min(floor_ms / ms, 1)))
    elif ms and busy_ms and busy_ms < (1 - _NOTABLE) * ms:
        # Not ranked as time: collecting the profile is itself much of this.
        gap = cost(1 - busy_ms / ms, "call")
        yield Finding.of("dispatch.profiled", busy_ms=busy_ms, ms=ms, **gap)


def _placement(facts: Facts) -> Iterator[Finding]:
    place, macs_pct = facts.accelerator, facts.cpu_macs_pct
    pieces = facts.partitions if (facts.partitions or 1) > 1 else None
    known = facts.fallback.having(accelerator=place, pieces=pieces, macs_pct=macs_pct)
    if facts.device_ops == 0 and (place or facts.evidence == "imported"):
        yield replace(known, kind="unused").having(**cost(1, "operators"))
    elif place and facts.cpu_ops and facts.device_ops:
        total = facts.cpu_ops + facts.device_ops
        known = known.having(cpu_ops=facts.cpu_ops, total=total)
        if share := cpu_share(facts.costs):
            yield known.having(**cost(share))
        elif macs_pct and macs_pct > 100 * facts.cpu_ops / total:
            yield known.having(cost_pct=macs_pct, cost_of="macs")
        else:
            yield known.having(**cost(facts.cpu_ops / total, "operators"))
    elif place and pieces:
        yield replace(known, kind="fallback.graphs")


def _memory(facts: Facts) -> Iterator[Finding]:
    if (traffic := facts.traffic) and traffic.spill_bytes:
        moved_bytes = traffic.read_bytes + traffic.write_bytes
        if (share := (traffic.spill_bytes + traffic.fill_bytes) / moved_bytes) >= _NOTABLE:
            spill = Finding.of("spill", mb=traffic.spill_bytes / 1e6, evidence="compiled")
            yield spill.having(**cost(min(share, 1), "traffic"))
    if (waiting := facts.waiting_share or 0) >= _NOTABLE:
        yield Finding.of("memory_bound.waiting", **cost(waiting))


def _precision(facts: Facts) -> Iterator[Finding]:
    if facts.other_precision:
        yield facts.other_precision
        return
    for first, *others in grouped(facts.narrowed, lambda operator: operator.narrowed):
        own, used = first.narrowed or ("", "")
        floats = not own.startswith("int")
        yield Finding.of(
            "narrowed",
            *([] if floats else schemes("a16w16")),
            accelerator=facts.accelerator,
            place=f"{first.op_type} '{first.name}'",
            more=len(others) or None,
            evidence="compiled",
        ).having(own=own, used=used, floats=floats)


def _tile(facts: Facts) -> Iterator[Finding]:
    if facts.off_tile:
        pad = [Remedy("params", {"pad": str(facts.tile)})] if facts.can_pad else []
        odd = Finding.of("off_tile", *pad, tile=facts.tile, sizes=tuple(map(str, facts.off_tile)))
        if (saved := _saving(facts, facts.padded_ms)) is None:
            yield odd.having(evidence="compiled")
        elif saved >= _NOTABLE:
            yield odd.having(**cost(saved))


def _roofline(facts: Facts) -> Iterator[Finding]:
    roof, macs, moved, ms = facts.roof, facts.macs, facts.least_bytes, facts.ms
    if not (roof and roof.gops and roof.gb_per_s and macs and moved and ms):
        return
    computing_ms, moving_ms = 2 * macs / roof.gops / 1e6, moved / roof.gb_per_s / 1e6
    kind = "memory_bound" if moving_ms > computing_ms else "compute_bound"
    yield Finding.of(kind, source=roof.source, computing_ms=computing_ms, moving_ms=moving_ms)
    causes = (finding for rule in (_breakdown, _dispatch, _tile) for finding in rule(facts))
    timed = (cause for cause in causes if cause.get("cost_of") == "time")
    known_pct = sum(cause.get("cost_pct") for cause in timed if cause.kind != "compute")
    bound_ms = max(computing_ms, moving_ms)
    if (rest := 1 - bound_ms / ms - known_pct / 100) >= _UNEXPLAINED:
        yield Finding.of("unexplained", source=roof.source, ms=ms, bound_ms=bound_ms, **cost(rest))


_RULES = (_placement, _breakdown, _dispatch, _memory, _tile, _precision, _roofline)
