"""A cell's status, and the reason in words."""

from npubench.importers.kinds import work_kind
from npubench.models.schemes.catalog import SCHEMES
from npubench.store.records import Check, ErrorStep, Failure
from npubench.store.results import Result

# An operator's error counts as grown once it is half of the error at the output.
_HALF_DB = 6.0
# A device that lowers the scheme's own SNR by this much has doubled the error's power.
DOUBLED_DB = 3.0
NO_RESULT = ("failed", "unsupported", "unavailable")
TO_RUN_IT = "Drop --compile-only, or the study's compile_only, to run it."


def judge(result: Result, min_snr_db: float) -> tuple[str, str]:
    check, accelerator = result.check, result.cell.device.accelerator
    if failure := failure_of(result):
        return failure.status, failure.reason
    status, reasons = "ok", []
    if unchecked := unchecked_reason(result):
        status, reasons = "unchecked", [unchecked]
    if accelerator and (check.cpu_ops or not check.device_ops):
        status = "fallback"
        reasons.insert(0, _fallback(check, accelerator))
    if check.accuracy and check.accuracy.snr_db < min_snr_db:
        status = "inaccurate"
        reasons.insert(0, _inaccurate(result, check.accuracy.snr_db, min_snr_db))
    if other := other_precision(result):
        reasons.append(f"Computed {other}, not {SCHEMES[result.cell.scheme].precision}.")
    if check.estimate and check.estimate.withheld and check.device_ops:
        reasons.append(f"No estimate: {check.estimate.withheld}.")
    return status, " ".join([*reasons, *check.remarks])


def failure_of(result: Result) -> Failure | None:
    """The first failure. An emulator that compiled the model and then ran out of time has none."""
    check, failure = result.check, result.check.failure
    emulator_compiled = check.operators and not result.cell.device.target.silicon
    if failure and failure.timed_out_s is not None and emulator_compiled:
        return None
    return failure or next((r.failure for r in result.rounds if r.failure), None)


def unchecked_reason(result: Result) -> str:
    """Why no answer was compared although nothing went wrong, and what to do. Otherwise empty."""
    check = result.check
    if check.accuracy or failure_of(result):
        return ""
    if check.compile_only:
        return f"It was only compiled, so no answer was compared. {TO_RUN_IT}"
    if not check.failure:
        return ""
    cure = "Raise limits.timeout_s (--timeout)"
    if (samples := check.samples or result.workload.samples) > 1:
        cure += f", or check fewer than {samples} samples with accuracy.max_samples (--max-samples)"
    return (
        f"The emulator did not finish within {check.failure.timed_out_s:g} s, so no answer was "
        f"compared. {cure}."
    )


def other_precision(result: Result) -> str | None:
    """`in fp32` or `partly in fp32`, where that is not what the scheme is for."""
    asked, used = SCHEMES[result.cell.scheme].precision, result.check.precision
    if not asked or not used or used == asked:
        return None
    others = [name for name in used.split("+") if name != asked]
    return f"{'partly in' if asked in used.split('+') else 'in'} {'+'.join(others)}"


def error_origin(result: Result) -> ErrorStep | None:
    """The first operator whose output is about as wrong as the model's."""
    check, model = result.check, result.model
    if check.error_steps and check.accuracy:
        steps, final = check.error_steps, check.accuracy.snr_db
    else:
        steps, final = model.error_steps, model.scheme_snr_db or 0.0
    return next((step for step in steps if step.snr_db <= final + _HALF_DB), None)


def fallback_example(check: Check) -> str:
    """An operator that fell back, and why. Conversions come last, as they are rarely the cause."""
    fallen = (operator for operator in check.operators if operator.reason)
    first = min(fallen, key=lambda operator: work_kind(operator.op_type) != "compute", default=None)
    return f"{first.op_type} '{first.name}': {first.reason}." if first else ""


def _fallback(check: Check, accelerator: str) -> str:
    nothing = f"The {accelerator} took no operator, so nothing was run or timed"
    opening = check.placement(accelerator) if check.device_ops else nothing
    return f"{opening}. {fallback_example(check)}".strip()


def _inaccurate(result: Result, snr_db: float, min_snr_db: float) -> str:
    if result.check.accuracy and result.check.accuracy.mae is None:
        text = "The output holds NaN or infinity"
    else:
        text = f"The signal-to-error ratio is {snr_db:.1f} dB, below the gate of {min_snr_db:g} dB"
    if any(port.dtype == "int64" for port in result.model.outputs):
        text += " (integer outputs are judged as numbers, which is harsh on indices)"
    own = result.model.scheme_snr_db
    if not result.model.converted:
        text += "; the device adds all of the error"
    elif own is not None:
        cause = "the device" if own - snr_db > DOUBLED_DB else "the scheme"
        text += f"; most of the error comes from {cause} (the scheme alone gives {own:.1f} dB)"
    origin = error_origin(result)
    return text + (f", and it first grows at {origin.op_type} '{origin.name}'." if origin else ".")
