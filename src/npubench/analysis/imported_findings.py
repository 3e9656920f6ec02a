"""The findings for another tool's file: the usual ones, with what only that file can add."""

from collections.abc import Iterator
from dataclasses import replace

from npubench.analysis import facts
from npubench.analysis.findings import cost, cpu_share, findings
from npubench.finding import Finding
from npubench.store.results import Reading


def findings_of(reading: Reading) -> list[Finding]:
    # Shares of only some operators would pass for shares of the whole run.
    known = facts.of_reading(replace(reading, operators=()) if reading.unlisted_share else reading)
    ranked = findings(known)
    if reading.partly_on_cpu:
        others = (finding for finding in ranked if finding.topic != "fallback")
        ranked = [_uncounted_fallback(reading).having(*known.fallback.causes), *others]
    every = (*ranked, *_slowest_listed(reading))
    return [finding.having(evidence=reading.evidence) for finding in every]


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
