"""The findings for another tool's file: the usual ones, with what only that file can add."""

from collections.abc import Iterator

from npubench.analysis.findings import NOTABLE, breakdown, cost, cpu_share, placement, ranked
from npubench.finding import Finding
from npubench.store.results import Reading


def findings_of(reading: Reading) -> list[Finding]:
    # Shares of only some operators would pass for shares of the whole run.
    costs = () if reading.unlisted_share else reading.operators
    fallback = _fallback(reading)
    slow = [*breakdown(costs, reading.accelerator), *_waiting(reading)]
    findings = ranked([*placement(fallback, reading, costs), *slow], reading.evidence)
    if reading.partly_on_cpu:
        others = (finding for finding in findings if finding.topic != "fallback")
        findings = [_uncounted_fallback(reading).having(*fallback.causes), *others]
    findings += _slowest_listed(reading)
    return [finding.having(evidence=reading.evidence) for finding in findings]


def _fallback(reading: Reading) -> Finding:
    planned = reading.evidence == "compiled"
    fallback = Finding.of("fallback", accelerator=reading.accelerator, planned=planned)
    told = Finding.of("stated", detail=reading.fallback_cause, advice=reading.fallback_cure)
    return fallback.having(told, told=True) if reading.fallback_cause else fallback


def _waiting(reading: Reading) -> Iterator[Finding]:
    """The time in which the accelerator waits: for the call, or for memory."""
    ms, busy_ms = reading.latency_ms or reading.estimate_ms, reading.accelerator_ms
    if ms and busy_ms and busy_ms < (1 - NOTABLE) * ms:
        # Not ranked as time: collecting the profile is itself much of this.
        gap = cost(1 - busy_ms / ms, "call")
        yield Finding.of("dispatch.profiled", busy_ms=busy_ms, ms=ms, **gap)
    if (waiting := reading.waiting_share or 0) >= NOTABLE:
        yield Finding.of("memory_bound.waiting", **cost(waiting))


def _uncounted_fallback(reading: Reading) -> Finding:
    pieces = reading.partitions if (reading.partitions or 0) > 1 else None
    fallback = Finding.of("fallback.uncounted", pieces=pieces, cpu_ops=reading.cpu_ops or None)
    return fallback.having(**cost(share)) if (share := cpu_share(reading.operators)) else fallback


def _slowest_listed(reading: Reading) -> Iterator[Finding]:
    total = sum(operator.cost for operator in reading.operators)
    if reading.unlisted_share and total:
        top = max(reading.operators, key=lambda operator: operator.cost)
        share = (1 - reading.unlisted_share) * top.cost / total
        yield Finding.of(f"{top.kind}.slowest", name=top.name, **cost(share))
