"""The findings for another tool's file: the usual ones, with what only that file can add."""

from collections.abc import Iterator
from dataclasses import replace

from npubench.analysis import facts
from npubench.analysis.fallbacks import MOVE_THEM
from npubench.analysis.findings import TIME, Finding, findings
from npubench.analysis.words import counted
from npubench.store.results import Reading

_PLACEMENT = ("unused", "fallback")


def findings_of(reading: Reading) -> list[Finding]:
    # Shares of only some operators would pass for shares of the whole run.
    known = replace(reading, operators=()) if reading.unlisted_share else reading
    found = findings(facts.of_reading(known))
    if reading.partly_on_cpu:
        found = [_uncounted_fallback(reading), *(f for f in found if f.kind != "fallback")]
    found = [_with_cause(f, reading) if f.kind in _PLACEMENT else f for f in found]
    return [*found, *_slowest_listed(reading)]


def _with_cause(finding: Finding, reading: Reading) -> Finding:
    detail = finding.detail
    if reading.evidence == "compiled":
        detail = detail.replace(" ran on ", " would run on ")
    if reading.device_ops == 0 and reading.fallback_cause:
        detail = reading.fallback_cause
    elif reading.fallback_cause:
        detail = f"{detail} {reading.fallback_cause}"
    return replace(finding, detail=detail, next_step=reading.fallback_cure or finding.next_step)


def _uncounted_fallback(reading: Reading) -> Finding:
    pieces = f", in {reading.partitions} pieces" if (reading.partitions or 0) > 1 else ""
    rest = counted(reading.cpu_ops, "operator") if reading.cpu_ops else "the rest"
    detail = f"The accelerator ran only part of the model{pieces}, and the CPU ran {rest}."
    if on_cpu := sum(cost.cost for cost in reading.operators if cost.on_cpu):
        share = 100 * on_cpu / sum(cost.cost for cost in reading.operators)
        return Finding("fallback", share, TIME, reading.evidence, detail, MOVE_THEM)
    step = (
        "Find the operators that fall back with the tool's profiler, such as benchmark_model's "
        "--enable_op_profiling=true. Replace them, or move them to the graph's ends."
    )
    return Finding("fallback", None, None, reading.evidence, detail, step)


def _slowest_listed(reading: Reading) -> Iterator[Finding]:
    total = sum(cost.cost for cost in reading.operators)
    if reading.unlisted_share and total:
        top = max(reading.operators, key=lambda cost: cost.cost)
        share = (1 - reading.unlisted_share) * top.cost / total
        detail = f"Of the operators that the file lists, the slowest is '{top.name}'."
        step = "Try fewer bits or another form, as `npubench tune` does."
        yield Finding(top.kind, 100 * share, TIME, reading.evidence, detail, step)
