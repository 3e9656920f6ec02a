"""Why an answer is wrong: the cause that a worker found, or else what the records tell."""

import math
from collections.abc import Mapping

from npubench.analysis.remedies import schemes
from npubench.finding import Finding, Remedy
from npubench.importers.kinds import work_kind
from npubench.models.decoder.forms import can_be_mixed
from npubench.models.schemes.catalog import bits, precision, quantizes, scheme_of
from npubench.store.records import BROKEN_DB, ErrorStep, Operator, first_broken, first_grown
from npubench.store.results import Result

# A device that lowers the scheme's own SNR by this much has doubled the error's power.
DOUBLED_DB = 3.0
# A trace that covers this share of the operators has seen the whole model.
_TRACED_SHARE = 0.8
# A scheme for each precision that a device may compute in.
_PRECISIONS = {"fp16": "fp16", "u8": "int8", "a16w8": "int16"}


def error_origin(result: Result) -> ErrorStep | None:
    """The first operator whose output is about as wrong as the model's."""
    check, model = result.check, result.model
    if check.error_steps and check.accuracy:
        return first_grown(check.error_steps, check.accuracy.snr_db)
    return first_grown(model.error_steps, model.scheme_snr_db or 0.0)


def diagnose(result: Result, others: Mapping[str, tuple[Result, bool]]) -> Finding:
    """The cause of an inaccurate cell's error.

    `others` has the same workload on the same device by precision, and whether that passed.
    """
    check, model = result.check, result.model
    assert check.accuracy
    if any(output.shapes for output in check.accuracy.outputs):
        return Finding("output_size")
    for change in result.workload.changes:
        if change.get("longer"):
            return Finding.of("short_bound", needed=change.get("needed"))
        padded_db = change.get("least_db")
        if padded_db is not None and padded_db - max(check.accuracy.least_snr_db, 0) <= DOUBLED_DB:
            return Finding("padding")
    devices_own = by_device(result)
    if result.cell.workload.kind.has_token_rates:
        agreement = check.accuracy.value("top1_agreement") or 0
        return _of_decoder(result, devices_own).having(agreement=agreement)
    cause = check.cause if devices_own else model.cause
    if (cause is None or cause.kind == "weights") and (ties := _near_ties(result)):
        return ties
    if cause and cause.topic != "kernel":
        return completed(cause, result)
    return _device(result, others) if devices_own else _rounding(result)


def blame(result: Result) -> str:
    """Whether the error is the device's or the model's, in a sentence. Empty if that is unknown."""
    model = result.model
    if result.check.answered_by_cpu and by_device(result):
        return (
            f"Most of the error comes from computing in {result.check.precision}, as the CPU shows."
        )
    if model.scheme_snr_db is None:
        alone = not model.converted and not result.workload.ports
        return "No scheme changed the model, so the device adds all of the error." if alone else ""
    own = "the scheme" if model.converted else "the model itself"
    if not by_device(result):
        return f"Most of the error comes from {own}."
    return (
        f"Most of the error comes from the device ({own} alone gives {model.scheme_snr_db:.1f} dB)."
    )


def by_device(result: Result) -> bool:
    model, accuracy = result.model, result.check.accuracy
    own = model.scheme_snr_db if model.least_snr_db is None else model.least_snr_db
    # Where the scheme alone loses the answer, no device could have kept it.
    return own is None or accuracy is None or own - max(accuracy.least_snr_db, 0) > DOUBLED_DB


def completed(cause: Finding, result: Result) -> Finding:
    """A worker's finding with its remedies, which depend on the rest of the cell."""
    spec, op_type, name = result.cell.workload, str(cause.get("op_type")), cause.get("name")
    joined = cause.get("joined")
    cause = cause.having(
        place=f"{op_type} '{name}'" if name else f"the input '{cause.get('tensor')}'",
        count=None if cause.get("count") == 1 else cause.get("count"),
    )
    match cause.kind:
        case "fp16_overflow" if op_type == "Exp" and not cause.get("edge"):
            return cause.having(exp=True)
        case "fp16_overflow" | "fp16_underflow" if not (cause.remedies or cause.get("spreads")):
            return cause.having(*schemes("a16w8"))
        case "large_whole_numbers":
            return cause.having(mod=op_type == "Mod")
        case "mask_constant" if cause.get("limit"):
            return cause.having(Remedy("rewrites", "clamp_masks"))
        case "mask_constant" if scheme_of(result.cell).function:
            # Our own quantizer clamps them unasked.
            return cause.having(Remedy("rewrites", "clamp_masks"))
        case "mask_constant":
            return cause.having(_in_float(result))
        case "unlike_ranges" if joined and isinstance(joined, tuple) and not _is_own(result):
            apart = Remedy("outputs", joined), Remedy("rewrites", "split_outputs")
            return cause.having(*apart, _more_bits(result))
        case "unlike_ranges" | "outlier_channel" | "wide_range":
            softmax = op_type == "Softmax"
            return cause.having(_more_bits(result), softmax=softmax, own=_is_own(result))
        case "outlier_weights" | "weights":
            return cause.having(_finer_weights(result), reference=bool(spec.reference))
        case "clipping":
            return cause.having(seeded=not spec.inputs)
        case "other_model":
            return cause.having(origin=_title(error_origin(result)))
    return cause


def _of_decoder(result: Result, devices_own: bool) -> Finding:
    scheme = scheme_of(result.cell)
    if devices_own or not quantizes(scheme):
        return Finding.of("device.tokens", *schemes("a16w8_per_channel", "fp32"))
    if scheme.activations in ("u8", "s8", "dynamic"):
        return Finding.of("rounding.token_activations", *schemes("a16w8_per_channel", "w8"))
    if bits(scheme.weights) > 4:
        return Finding.of("rounding.tokens", _in_float(result))
    finer = [] if scheme.block_size else ["a16w4_blocks"]
    remedies = (
        schemes("w8") if scheme.activations == "fp32" else schemes(*finer, "a16w8_per_channel")
    )
    return Finding.of("weights.tokens", *remedies, mixes=can_be_mixed(scheme) and not scheme.wider)


def _near_ties(result: Result) -> Finding | None:
    """Where indices or booleans differ, though all the numbers before them are close."""
    steps, accuracy = result.check.error_steps or result.model.error_steps, result.check.accuracy
    worst = accuracy.worst("snr_db") if accuracy else None
    close_db = min((step.snr_db for step in steps), default=0)
    if not accuracy or not worst or not worst.discrete or close_db < BROKEN_DB:
        return None
    ties = Finding.of("near_ties.output", close_db=close_db)
    if not 0.01 <= (equal := accuracy.value("exact_agreement") or 0) <= 1:
        return ties
    return ties.having(Remedy("accuracy", {"min_exact_agreement": math.floor(100 * equal) / 100}))


def _title(operator: ErrorStep | Operator | None) -> str | None:
    return f"{operator.op_type} '{operator.name}'" if operator else None


def _is_own(result: Result) -> bool:
    """Whether any rounding in the model is the user's own work, in a file or by a function."""
    return scheme_of(result.cell).activations == "as_is"


def _in_float(result: Result) -> Finding:
    return Finding.of("integers", *([] if _is_own(result) else schemes("fp32", "fp16")))


def _more_bits(result: Result) -> Finding:
    scheme = scheme_of(result.cell)
    if (precision(scheme) or result.check.precision or "").startswith("int16"):
        return _in_float(result)
    wider = "a16w8_per_channel" if scheme.per_channel else "a16w8"
    return Finding.of("8_bit_activations", *([] if _is_own(result) else schemes(wider)))


def _finer_weights(result: Result) -> Finding:
    scheme = scheme_of(result.cell)
    if _is_own(result):
        return Finding("own_weights")
    if bits(scheme.weights) == 4:
        dynamic = ["dynamic"] if scheme.activations == "fp32" else []
        return Finding.of("4_bit_weights", *schemes(*dynamic, "a16w8_per_channel"))
    if bits(scheme.weights) >= 16:
        return _in_float(result)
    if scheme.per_channel or scheme.block_size:
        return Finding.of("8_bit_weights", *schemes("a16w16"))
    finer = "a16w8_per_channel" if bits(scheme.activations) == 16 else "u8_per_channel"
    return Finding.of("one_weight_scale", *schemes(finer, "a16w16"))


def _rounding(result: Result) -> Finding:
    rounding = Finding.of("rounding", origin=_title(error_origin(result)))
    if result.cell.scheme == "fp16":
        return rounding.having(Finding.of("halves", *schemes("fp32")))
    if result.cell.scheme in ("w4", "a16w4", "a16w4_blocks", "a16w8", "a16w8_per_channel"):
        return rounding.having(_finer_weights(result))
    return rounding.having(_more_bits(result))


def _device(result: Result, others: Mapping[str, tuple[Result, bool]]) -> Finding:
    check = result.check
    assert check.accuracy
    if result.model.scheme_snr_db is None and (result.model.converted or result.workload.ports):
        return Finding("rounding.untraced")
    broken = check.accuracy.least_snr_db < BROKEN_DB
    if known := check.cause:
        fault = known.having(origin=f"{known.get('op_type')} '{known.get('name')}'")
    else:
        fault = _kernel(result) if broken else Finding("rounding.device")
    fault = fault.having(used=check.precision)
    for used, (right, passed) in others.items():
        if passed and right.check.accuracy:
            # A variant of a study's own scheme has a name that no sweep can ask for.
            preset = [] if right.cell.definition else schemes(right.cell.scheme)
            scheme = Finding.of("right_scheme", *preset, name=right.cell.scheme)
            return fault.having(scheme, right=used, right_snr_db=right.check.accuracy.snr_db)
    if result.cell.device.on_cpu and broken and "int8" in (check.precision or ""):
        return fault.having(Finding.of("saturation", *schemes("u8", "u8s7_io")))
    if not (known or (broken and others)):
        untried = (
            name for name, own in _PRECISIONS.items() if not (check.precision or "").startswith(own)
        )
        fault = fault.having(Finding.of("untried_precisions", *schemes(*untried)))
    return fault.having(others=tuple(others), uncured=True)


def _kernel(result: Result) -> Finding:
    """What the device gets wrong."""
    check = result.check
    # The runtime's own additions have no shapes.
    computing = [op for op in check.operators if op.shapes and work_kind(op.op_type) == "compute"]
    only = computing[0] if len(computing) == 1 else None
    sudden = first_broken(check.error_steps)
    if origin := only or sudden or (error_origin(result) if check.error_steps else None):
        return Finding.of("kernel", origin=_title(origin))
    # Reading an operator's output keeps the compiler from fusing it with the next one.
    if len(check.error_steps) >= _TRACED_SHARE * len(computing) > 0:
        return Finding.of("kernel.fused", op_types=tuple(op.op_type for op in computing))
    return Finding("kernel.untraced")
