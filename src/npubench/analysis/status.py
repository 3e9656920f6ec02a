"""A cell's status, and the findings behind it."""

from dataclasses import replace

from npubench import gate as gating
from npubench.analysis import causes, fallbacks
from npubench.analysis.remedies import for_cell
from npubench.finding import Finding
from npubench.models.schemes.catalog import precision, scheme_of
from npubench.specs import Gate
from npubench.store.records import Check, Failure
from npubench.store.results import Result, Study

NO_RESULT = ("failed", "unsupported", "unavailable")
NO_EMULATOR = Finding("unchecked.no_emulator")


def status_of(result: Result, gate: Gate) -> str:
    if failure := failure_of(result):
        return failure.status
    if gating.shortfalls(result, gate):
        return "inaccurate"
    if fell_back(result):
        return "fallback"
    return "unchecked" if why_unchecked(result, gate) else "ok"


def samples_left(result: Result) -> str:
    """What became of the samples that the device had no time for. Empty if it ran all."""
    ran, total = result.samples_compared, result.samples_compared + result.check.samples_left
    if ran == total or result.workload.task:
        return ""
    on_cpu = ", and the CPU judged all of them" if result.model.accuracy else ""
    return (
        f"The device had time for {ran} of the {total} samples{on_cpu}. To run them all, give "
        f"--max-samples {total} and a longer --timeout."
    )


def why_no_estimate(result: Result) -> Finding | None:
    check = result.check
    return check.estimate.withheld if check.estimate and check.device_ops else None


def diagnosis(result: Result, study: Study) -> Finding | None:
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
    cause, evidence = causes.diagnose(result, others), result.check.evidence or "compiled"
    return for_cell(cause, result).having(evidence=evidence, cost_pct=None, cost_of=None)


def failure_of(result: Result) -> Failure | None:
    """The first failure. An emulator that compiled the model and then ran out of time has none."""
    check, failure = result.check, result.check.failure
    emulator_compiled = check.operators and not result.cell.device.target.silicon
    if failure and failure.timed_out_s is not None and emulator_compiled:
        return None
    return failure or next((r.failure for r in result.rounds if r.failure), None)


def why_unchecked(result: Result, gate: Gate) -> Finding | None:
    """Why no answer was judged although nothing went wrong."""
    check = result.check
    if failure_of(result):
        return None
    if check.accuracy and result.workload.quantized_reference:
        snr_db = None if check.answered_by_cpu else check.accuracy.least_snr_db
        return Finding.of("unchecked.own_reference", snr_db=snr_db)
    if check.accuracy:
        return gating.unmeasured(check.accuracy, gate) or _not_on_device(check)
    if check.predict_only:
        why = getattr(result.cell.workload.decoder, "why_not_built", "")
        return Finding.of("unchecked.predict_only", not_built=why or None)
    if check.compile_only:
        return Finding("unchecked.compile_only")
    if not check.failure:
        return Finding.of("stated", detail=check.uncompared) if check.uncompared else None
    late = Finding.of("unchecked.timed_out", limit_s=check.failure.timed_out_s)
    samples = check.samples or result.workload.samples
    return late.having(samples=samples) if samples > 1 else late


def passes(result: Result, gate: Gate) -> bool:
    """Whether it is `ok`, or as near to that as a device with no chip and no emulator can be."""
    own = status_of(result, gate)
    return own == "ok" or (own == "unchecked" and why_unchecked(result, gate) == NO_EMULATOR)


def _not_on_device(check: Check) -> Finding | None:
    if check.answered_by_cpu:
        return NO_EMULATOR
    task = check.accuracy.task if check.accuracy else None
    return Finding("unchecked.on_cpu") if task and not task.on_device.samples else None


def overflow(result: Result) -> Finding | None:
    """A value that fp16 can't hold, where it is not what is blamed for a wrong answer."""
    found, cause = result.check.overflow, result.check.cause
    if found is None or (cause and cause.kind == found.kind):
        return None
    # Wider integers are no cure on a device that computes those in fp16 too.
    return Finding.of("beyond_fp16", replace(causes.completed(found, result), remedies=()))


def other_precision(result: Result) -> Finding | None:
    """Where the device computes in another type than the scheme is for."""
    scheme, used = scheme_of(result.cell), result.check.precision
    asked = precision(result.cell.workload.kind.adapt_scheme(scheme))
    if not asked or not used or used == asked:
        return None
    others = "+".join(name for name in used.split("+") if name != asked)
    return Finding.of("precision", used=others, asked=asked, partly=asked in used.split("+"))


def fell_back(result: Result) -> bool:
    check = result.check
    placed = result.cell.device.accelerator is not None and not check.predict_only
    return placed and bool(check.cpu_ops or not check.device_ops)


def fallback_of(result: Result) -> Finding:
    return for_cell(fallbacks.finding(result.check.operators), result)
