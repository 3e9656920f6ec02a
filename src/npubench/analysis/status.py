"""A cell's status, and the reason in words."""

from collections.abc import Iterator

from npubench.analysis import causes, fallbacks
from npubench.analysis import gate as gating
from npubench.analysis.words import decibels, number
from npubench.models.schemes.catalog import precision, scheme_of
from npubench.specs import Gate
from npubench.store.records import Check, Failure
from npubench.store.results import Result, Study

NO_RESULT = ("failed", "unsupported", "unavailable")
TO_RUN_IT = "For a run too, drop --compile-only, or the study's compile_only."


def status_of(result: Result, gate: Gate) -> str:
    if failure := failure_of(result):
        return failure.status
    if gating.shortfalls(result, gate):
        return "inaccurate"
    if fell_back(result):
        return "fallback"
    return "unchecked" if unchecked_reason(result, gate) else "ok"


def reason_of(result: Result, study: Study) -> str:
    """The cause, the cure, and any other remark."""
    return " ".join(filter(None, [cause_of(result, study), *_remarks(result)]))


def cause_of(result: Result, study: Study) -> str:
    """Why the status is not `ok`, and the cure."""
    check, reasons = result.check, []
    if failure := failure_of(result):
        return failure.reason
    if check.accuracy and (found := diagnosis(result, study)):
        reasons += [*gating.shortfalls(result, study.gate), causes.blame(result)]
        reasons += [found.detail, found.next_step]
    if fell_back(result):
        reasons.append(_fallback(check, result.cell.device.accelerator or ""))
    reasons.append(unchecked_reason(result, study.gate))
    return " ".join(filter(None, reasons))


def _remarks(result: Result) -> Iterator[str]:
    if failure_of(result):
        return
    check = result.check
    if other := other_precision(result):
        yield f"Computed {other}, not {precision(scheme_of(result.cell))}."
    if why := why_no_estimate(result):
        yield f"No estimate: {why}"
    yield from (*check.remarks, *check.dropped_options.values())
    yield from result.workload.remarks if check.is_finished else ()
    if check.held_out and check.accuracy:
        yield "It was judged on held-out samples, which played no part in making it."
    if note := samples_left(result):
        yield note


def samples_left(result: Result) -> str:
    """What became of the samples that the device had no time for. Empty if it ran all."""
    ran, total = result.samples_compared, result.samples_compared + result.check.samples_left
    if ran == total:
        return ""
    on_cpu = ", and the CPU judged all of them" if result.model.accuracy else ""
    return (
        f"The device had time for {ran} of the {total} samples{on_cpu}. To run them all, give "
        f"--max-samples {total} and a longer --timeout."
    )


def why_no_estimate(result: Result) -> str | None:
    check = result.check
    withheld = check.estimate and check.device_ops and check.estimate.withheld
    return f"{withheld}." if withheld else None


def diagnosis(result: Result, study: Study) -> causes.Diagnosis | None:
    """Why the cell is inaccurate. None if it is not."""
    if status_of(result, study.gate) != "inaccurate":
        return None
    others: dict[str, tuple[Result, bool]] = {}
    for other in study.other_schemes(result):
        accuracy, used = other.check.accuracy, other.check.precision
        # One that fell back further may be right only because the CPU did that work.
        comparable = not fell_back(other) or other.check.cpu_ops <= result.check.cpu_ops
        if accuracy and used and used != result.check.precision and comparable:
            passed = not gating.shortfalls(other, study.gate)
            if passed or used not in others:
                others[used] = other, passed
    return causes.diagnose(result, others)


def failure_of(result: Result) -> Failure | None:
    """The first failure. An emulator that compiled the model and then ran out of time has none."""
    check, failure = result.check, result.check.failure
    emulator_compiled = check.operators and not result.cell.device.target.silicon
    if failure and failure.timed_out_s is not None and emulator_compiled:
        return None
    return failure or next((r.failure for r in result.rounds if r.failure), None)


def unchecked_reason(result: Result, gate: Gate) -> str:
    """Why no answer was compared although nothing went wrong, and what to do. Otherwise empty."""
    check = result.check
    if failure_of(result):
        return ""
    if check.accuracy and result.workload.quantized_reference:
        return (
            f"The device matches the file to {decibels(check.accuracy.least_snr_db)} dB. But the "
            "file is quantized, and what that cost is unknown. Give its float original as "
            "`reference` (--reference)."
        )
    if check.accuracy:
        return gating.unmeasured(check.accuracy, gate)
    if check.predict_only:
        return (
            "Nothing was built or run. For a run, drop --predict-only, or the study's predict_only."
        )
    if check.compile_only:
        return f"The study only compiled, so no answer was compared. {TO_RUN_IT}"
    if not check.failure:
        return check.uncompared
    cure = "Raise limits.timeout_s (--timeout)"
    if (samples := check.samples or result.workload.samples) > 1:
        cure += f", or check fewer than {samples} samples with accuracy.max_samples (--max-samples)"
    return (
        f"The emulator did not finish within {check.failure.timed_out_s:g} s, so no answer was "
        f"compared. {cure}."
    )


def other_precision(result: Result) -> str | None:
    """`in fp32` or `partly in fp32`, where that is not what the scheme is for."""
    scheme, used = scheme_of(result.cell), result.check.precision
    asked = precision(result.cell.workload.kind.adapt_scheme(scheme))
    if not asked or not used or used == asked:
        return None
    others = [name for name in used.split("+") if name != asked]
    return f"{'partly in' if asked in used.split('+') else 'in'} {'+'.join(others)}"


def fell_back(result: Result) -> bool:
    check = result.check
    placed = result.cell.device.accelerator is not None and not check.predict_only
    return placed and bool(check.cpu_ops or not check.device_ops)


def _fallback(check: Check, accelerator: str) -> str:
    opening = f"The {accelerator} took no operator, so nothing was run or timed"
    if check.device_ops:
        opening = check.placement(accelerator)
        if (share := fallbacks.cpu_macs_pct(check.operators)) is not None:
            opening += f"; the CPU does {number(share, 2)}% of the MACs"
    parts = f"{opening}.", fallbacks.causes(check.operators), fallbacks.cure(check.operators)
    return " ".join(filter(None, parts))
