"""Why an answer is wrong, and what to do about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from npubench.analysis.words import counted, decibels, listing, number, sentence
from npubench.importers.kinds import work_kind
from npubench.models.schemes.catalog import bits, precision, quantizes, scheme_of
from npubench.store.records import Cause, CauseKind, ErrorStep, first_grown
from npubench.store.results import Result

# A device that lowers the scheme's own SNR by this much has doubled the error's power.
DOUBLED_DB = 3.0
# With less error than this, fp16's own rounding explains it.
_ROUNDING_DB = 20.0
# A trace that covers this share of the operators has seen the whole model.
_TRACED_SHARE = 0.8


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    detail: str
    next_step: str


def error_origin(result: Result) -> ErrorStep | None:
    """The first operator whose output is about as wrong as the model's."""
    check, model = result.check, result.model
    if check.error_steps and check.accuracy:
        return first_grown(check.error_steps, check.accuracy.snr_db)
    return first_grown(model.error_steps, model.scheme_snr_db or 0.0)


def diagnose(result: Result, others: Mapping[str, tuple[Result, bool]]) -> Diagnosis:
    """For an inaccurate cell.

    `others` has the same workload on the same device by precision, and whether that passed.
    """
    check, model = result.check, result.model
    assert check.accuracy
    if any(output.shapes for output in check.accuracy.outputs):
        return Diagnosis(
            "output_size",
            "That size depends on the values, so a small error before it changes it.",
            "Judge the tensors from before that point with --outputs, or use more bits there.",
        )
    devices_own = by_device(result)
    if check.accuracy.tokens:
        return _of_decoder(result, devices_own)
    cause = check.cause if devices_own else model.cause
    if (cause is None or cause.kind == "weights") and (ties := _near_ties(result)):
        return ties
    if cause:
        return Diagnosis(cause.kind, *_WORDS[cause.kind](cause, result))
    if not devices_own:
        return _rounding(result)
    return _device(result, others)


def blame(result: Result) -> str:
    """Whether the error is the device's or the model's, in a sentence. Empty if that is unknown."""
    model = result.model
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


def _of_decoder(result: Result, devices_own: bool) -> Diagnosis:
    assert result.check.accuracy
    scheme, agreement = scheme_of(result.cell), result.check.accuracy.value("top1_agreement")
    detail = f"It chooses the float model's next token {agreement or 0:.0%} of the time."
    if devices_own or not quantizes(scheme):
        return Diagnosis("device", detail, "Try a16w8_per_channel or fp32, and compare them.")
    if scheme.activations in ("u8", "s8", "dynamic"):
        step = (
            "A language model needs more than 8 bits for activations. Use a16w8_per_channel or w8."
        )
        return Diagnosis("rounding", detail, step)
    if bits(scheme.weights) > 4:
        return Diagnosis("rounding", detail, "Stay in float (fp32 or fp16).")
    wider = "w8" if scheme.block_size else "a16w8_per_channel"
    return Diagnosis("weights", detail, f"Use 8-bit weights ({wider}).")


def _near_ties(result: Result) -> Diagnosis | None:
    """Where indices or booleans differ, though all the numbers before them are close."""
    steps, accuracy = result.check.error_steps or result.model.error_steps, result.check.accuracy
    worst = accuracy.worst("snr_db") if accuracy else None
    close_db = min((step.snr_db for step in steps), default=0)
    if not worst or not worst.discrete or close_db < _ROUNDING_DB:
        return None
    return Diagnosis(
        "near_ties",
        f"The numbers before it are right to {close_db:.0f} dB, so rounding only swaps near ties.",
        "Say how many must agree with --min-exact-agreement, or judge the scores with --outputs.",
    )


def _place(cause: Cause) -> str:
    return f"{cause.op_type} '{cause.name}'" if cause.name else f"the input '{cause.tensor}'"


def _value(cause: Cause) -> str:
    return "infinity" if cause.value is None else number(cause.value)


def _alone(cause: Cause) -> str:
    """What the experiment showed."""
    if cause.alone_snr_db is None:
        return ""
    which = "this tensor" if cause.count == 1 else f"these {counted(cause.count, 'tensor')}"
    gives = f"gives {decibels(cause.alone_snr_db)} dB"
    return f" Rounding only {which} {gives if cause.alone_snr_db > 0 else 'loses the answer'}."


def _is_own(result: Result) -> bool:
    """Whether any rounding in the model is the user's own work, in a file or by a function."""
    return scheme_of(result.cell).activations == "as_is"


def _in_float(result: Result) -> str:
    return "run the float model" if _is_own(result) else "stay in float (fp32 or fp16)"


def _more_bits(result: Result) -> str:
    if (precision(scheme_of(result.cell)) or result.check.precision or "").startswith("int16"):
        return _in_float(result)
    if _is_own(result):
        return "quantize the float model with 16-bit activations (a16w8)"
    return f"use 16-bit activations (a16w8{'_per_channel' * scheme_of(result.cell).per_channel})"


def _reaches(cause: Cause) -> str:
    return f"{cause.where} {_place(cause)} reaches".lstrip()


def _fp16_overflow(cause: Cause, result: Result) -> tuple[str, str]:
    detail = f"fp16 overflows: {_reaches(cause)} {_value(cause)}, and fp16 ends at 65,504."
    if cause.count > 1:
        detail += f" In all, {cause.count} {cause.op_type} operators overflow."
    if cause.op_type == "Exp":
        return detail, "Subtract the greatest value before it, or use the Softmax operator."
    if cause.op_type in ("Pow", "Mul") or "Normalization" in cause.op_type:
        return detail, (
            "If it is a norm's square, add the rewrite rescale_norms (--rewrite). Otherwise scale "
            "its operand down by a constant."
        )
    return detail, (
        "Scale the values down by a constant before it and up again later, or use 16-bit "
        "integers (a16w8), which take any range."
    )


def _fp16_underflow(cause: Cause, result: Result) -> tuple[str, str]:
    if cause.typical is not None:
        return (
            f"fp16 underflows: {_place(cause)} needs inputs as small as {_value(cause)}, and fp16 "
            "loses its precision below 6.1e-05.",
            f"Scale its inputs, which reach {number(cause.typical, 2)}, up by a constant and undo "
            "that after it. Raise any epsilon or floor that is then still below 6.1e-05.",
        )
    return (
        f"fp16 underflows: {_reaches(cause)} only {_value(cause)}, and fp16 loses its precision "
        "below 6.1e-05.",
        "Scale the values up by a constant before it and down again later, or use 16-bit "
        "integers (a16w8), which take any range.",
    )


def _fp16_cancellation(cause: Cause, result: Result) -> tuple[str, str]:
    return (
        f"fp16 holds three digits, and {_place(cause)} needs differences within "
        f"{number(cause.typical, 2)} of values near {_value(cause)}.",
        "Take that offset out of the model: subtract it before the inputs, or add it after the "
        "outputs.",
    )


def _large_whole_numbers(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        f"{_place(cause)} works on whole numbers up to {_value(cause)}. The device does that in "
        "fp16, which has no odd numbers above 2,048."
    )
    if cause.op_type == "Mod":
        return detail, "Write a % n as a - (a / n) * n, in integers."
    return detail, "Keep them as integers, in an output of their own if need be."


def _mask_constant(cause: Cause, result: Result) -> tuple[str, str]:
    value = "-infinity" if cause.value is None else number(float(f"{cause.value:.3g}"))
    detail = f"A mask constant of {value} comes from {_place(cause)}"
    if cause.limit is None:
        detail += f", and no one scale holds both it and the values that it masks.{_alone(cause)}"
    else:
        detail += ", and fp16 ends at 65,504."
    if cause.limit:
        return detail, "Make the constant smaller, with the rewrite clamp_masks (--rewrite)."
    step = "Change the constant to -30, which hides a position from a softmax just as well"
    return detail, f"{step}, or {_in_float(result)}."


def _scales(cause: Cause) -> str:
    return (
        f"most of its values are about {number(cause.typical, 2)}, and one step of their shared "
        f"scale is {number(cause.step, 2)}"
    )


def _unlike_ranges(cause: Cause, result: Result) -> tuple[str, str]:
    where = f" at {cause.where}" if cause.where else ""
    rest = _scales(cause) if cause.step else "that part shares its scale"
    detail = (
        f"One tensor holds unlike ranges: {_place(cause)} reaches {_value(cause)}{where}, but "
        f"{rest}.{_alone(cause)}"
    )
    if cause.joined:
        flag = f"--outputs {','.join(cause.joined)}"
        how = f"by quantizing the float model with {flag}" if _is_own(result) else f"with {flag}"
        how += "" if _is_own(result) else " or the rewrite split_outputs"
        split = f"Give each part a scale of its own, {how}"
        return detail, f"{split}, or {_more_bits(result)}."
    if cause.op_type == "Softmax":
        return detail, f"Keep the softmax wider: {_more_bits(result)}."
    return detail, f"Split the tensor or bring its parts to one range, or {_more_bits(result)}."


def _outlier_channel(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        f"An outlier channel sets the scale: {_place(cause)} reaches {_value(cause)} at "
        f"{cause.where}, but {_scales(cause)}.{_alone(cause)}"
    )
    rescale = (
        "If a MatMul or Conv reads it, you can also scale the channel down and its weights up."
    )
    return detail, f"{sentence(_more_bits(result))} {rescale}"


def _outlier_weights(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        f"An outlier channel sets the one scale of the weights of {_place(cause)}: they reach "
        f"{_value(cause)} at {cause.where}, and the usual channel {number(cause.typical, 2)}. "
        f"With no activation rounded it still gives {decibels(cause.alone_snr_db)} dB."
    )
    return detail, _finer_weights(result)


def _finer_weights(result: Result) -> str:
    scheme = scheme_of(result.cell)
    if _is_own(result):
        return "Quantize the float model with more bits for its weights, or a scale per channel."
    if bits(scheme.weights) == 4:
        dynamic = "dynamic or " if scheme.block_size else ""
        return f"Give the weights 8 bits ({dynamic}a16w8_per_channel)."
    if bits(scheme.weights) >= 16:
        return sentence(_in_float(result))
    if scheme.per_channel or scheme.block_size:
        return "Give the weights 16 bits (a16w16)."
    finer = "a16w8" if bits(scheme.activations) == 16 else "u8"
    return f"Give the weights a scale per channel ({finer}_per_channel), or 16 bits (a16w16)."


def _weights(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        "The weights are rounded too coarsely: with no activation rounded it still gives "
        f"{decibels(cause.alone_snr_db)} dB."
    )
    step = _finer_weights(result)
    if result.cell.workload.reference:
        step = f"Check that the reference is this model's original. {step}"
    return detail, step


def _clipping(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        f"The calibration doesn't cover the test inputs: {_place(cause)} reaches {_value(cause)}, "
        f"and its range ends at {number(cause.limit)}.{_alone(cause)}"
    )
    if not result.cell.workload.inputs:
        return detail, "The test inputs are seeded noise. Give real ones with --inputs."
    return detail, "Calibrate on samples that are like the test inputs, and on more of them."


def _wide_range(cause: Cause, result: Result) -> tuple[str, str]:
    detail = (
        f"The calibrated range is far too wide: it ends at {number(cause.limit)}, and on a test "
        f"input {_place(cause)} reaches only {_value(cause)}.{_alone(cause)}"
    )
    return detail, (
        "Calibrate on samples that are scaled like the test inputs, and leave extreme ones out. "
        f"If real inputs vary this much, {_more_bits(result)}."
    )


def _other_model(cause: Cause, result: Result) -> tuple[str, str]:
    origin = error_origin(result)
    where = f", from {origin.op_type} '{origin.name}' on" if origin else ""
    return (
        f"It rounds nothing, so it computes something other than the reference does{where}.",
        "Check that the reference is this model's original, with the same weights and inputs.",
    )


def _inner_ties(cause: Cause, result: Result) -> tuple[str, str]:
    return (
        f"The values are close until {_place(cause)}, where those on a boundary go the other way.",
        "Keep its inputs off the boundary: compare whole numbers as integers, or with a margin of "
        "0.5. If either result will do, judge the tensors before it with --outputs.",
    )


_WORDS: dict[CauseKind, Callable[[Cause, Result], tuple[str, str]]] = {
    "fp16_overflow": _fp16_overflow,
    "fp16_underflow": _fp16_underflow,
    "fp16_cancellation": _fp16_cancellation,
    "mask_constant": _mask_constant,
    "unlike_ranges": _unlike_ranges,
    "outlier_channel": _outlier_channel,
    "outlier_weights": _outlier_weights,
    "weights": _weights,
    "clipping": _clipping,
    "wide_range": _wide_range,
    "other_model": _other_model,
    "near_ties": _inner_ties,
    "large_whole_numbers": _large_whole_numbers,
}


def _rounding(result: Result) -> Diagnosis:
    scheme, origin = result.cell.scheme, error_origin(result)
    grows = f", and first grows at {origin.op_type} '{origin.name}'" if origin else ""
    detail = f"No one tensor was found to blame. The error of rounding adds up{grows}."
    steps = {
        "fp16": "Run it in fp32, on a device that has that.",
        **dict.fromkeys(("w4", "a16w4", "a16w8", "a16w8_per_channel"), _finer_weights(result)),
    }
    return Diagnosis("rounding", detail, steps.get(scheme, sentence(_more_bits(result))))


def _device(result: Result, others: Mapping[str, tuple[Result, bool]]) -> Diagnosis:
    check = result.check
    assert check.accuracy
    if result.model.scheme_snr_db is None and (result.model.converted or result.workload.ports):
        return Diagnosis(
            "rounding",
            "The CPU can't run this model, so its own error can't be told from the device's.",
            "Run the float model in the same precision, for which the error can be traced.",
        )
    kind, step = "rounding", "Compare another precision on this device, such as fp16, u8 or a16w8."
    detail = f"The device's rounding{_in_precision(result)} is too coarse for this gate."
    if check.accuracy.least_snr_db < _ROUNDING_DB:
        kind, (detail, otherwise) = "kernel", _kernel(result)
        step = otherwise if others else f"{step} {otherwise}"
    if right := next((other for other, passed in others.values() if passed), None):
        snr_db = decibels(right.check.accuracy and right.check.accuracy.snr_db)
        detail += f" It is right{_in_precision(right)}, at {snr_db} dB."
        step = f"Use the scheme {right.cell.scheme}."
    elif result.cell.device.on_cpu and kind == "kernel" and "int8" in (check.precision or ""):
        step = (
            "Products of unsigned and signed bytes saturate on x86 without VNNI. Use unsigned "
            "weights (u8), or 7-bit ones (u8s7_io)."
        )
    elif others:
        detail += f" It misses the gate in {listing(others)} too."
    return Diagnosis(kind, detail, step)


def _kernel(result: Result) -> tuple[str, str]:
    """What the device gets wrong, and what to do other than change the precision."""
    check, used = result.check, _in_precision(result)
    # The runtime's own additions have no shapes.
    computing = [
        one for one in check.operators if one.shapes and work_kind(one.op_type) == "compute"
    ]
    only = computing[0] if len(computing) == 1 else None
    # Where the error jumps at once, the operators after it only pass it on.
    jump = next((step for step in check.error_steps if step.snr_db < _ROUNDING_DB + 10), None)
    sudden = jump if jump and jump.snr_db < _ROUNDING_DB else None
    if origin := only or sudden or (error_origin(result) if check.error_steps else None):
        detail = f"The device gets {origin.op_type} '{origin.name}' wrong{used}."
        return detail, "Write that operator in another way."
    # Reading an operator's output keeps the compiler from fusing it with the next one.
    if len(check.error_steps) >= _TRACED_SHARE * len(computing) > 0:
        types = listing(one.op_type for one in computing)
        detail = f"The device gets each operator right alone ({types}), but not fused{used}."
        return detail, "Keep a tensor between them as one more output, with --outputs."
    detail = f"The device gets the model wrong{used}, at a place that could not be traced."
    return detail, "Find the place by judging inner tensors, with --outputs."


def _in_precision(result: Result) -> str:
    return f" in {result.check.precision}" if result.check.precision else ""
