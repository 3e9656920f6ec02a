"""The words for an answer that misses the gate or was not checked, and for why it is wrong."""

from collections.abc import Callable
from typing import Any

from npubench.analysis.words import decibels, listing, number
from npubench.specs import Gate

# The measures that a study may gate on, beside the SNR: each one's column, and its name in words.
MEASURES = {
    "cosine": "cosine",
    "top1_agreement": "top-1 agreement",
    "top5_agreement": "top-5 agreement",
    "exact_agreement": "exact agreement",
    "score": "score",
    "agreement": "task agreement",
}
FORMATS: dict[str, Callable[[Any], str]] = {
    "measure": MEASURES.__getitem__,
    # JSON has no infinity, so it is stored as None.
    "extreme": lambda value: "infinity" if value is None else number(value),
    "mask": lambda value: "-infinity" if value is None else number(float(f"{value:.3g}")),
    "outcome": lambda snr_db: f"gives {decibels(snr_db)} dB" if snr_db > 0 else "loses the answer",
}
TO_RUN_IT = "For a run too, drop --compile-only, or the study's compile_only."

_REACHES = "[{squared?}a square inside |{constant?}a constant of ]{place} reaches"
_ALONE = (
    "[ Rounding only these {count} tensors {alone_snr_db:outcome}."
    "| Rounding only this tensor {alone_snr_db:outcome}.]"
)
_SCALES = (
    "most of its values are about {typical:rough}, and one step of their shared scale is "
    "{step:rough}"
)
_ANY_RANGE = "[ Or use 16-bit integers ({schemes}), which take any range.]"
_AT_AN_EDGE = (
    "{edge?}The model's own inputs and outputs must fit in fp16, so scale them outside the model."
)
_BY_REWRITE = "[ The rewrite {rewrites} (--rewrite) does that.]"
_TOKENS = "It chooses the float model's next token {agreement:.0%} of the time."
_OTHERS = (
    "[ It is right in {right}, at {right_snr_db:db} dB.| It misses the gate in {others:list} too.]"
)

_MISSES = {
    "miss.snr": (
        "The signal-to-error ratio[ of '{output}'] is {snr_db:db} dB, below the gate of "
        "{least:g} dB."
    ),
    "miss.slice": (
        "Part of the output '{output}' is wrong: {where} score {snr_db:db} dB on their own scale, "
        "below the gate of {least:g} dB.[{small?} They reach {peak:number}, and the rest "
        "{output_peak:number}.]"
    ),
    "miss.discrete": (
        "The output '{output}' equals the reference in {equal:.1%} of its values. Against a "
        "constant answer that is {db:db} dB, below the gate of {least:g} dB."
    ),
    "miss.shape": "The output '{output}' is {shape}, where the reference is {right_shape}.",
    "miss.not_finite": "The output holds NaN or infinity.",
    "miss.measure": (
        "The {measure:measure}[ of '{output}'] is {reached:.6g}, below the gate of {least:g}."
    ),
    "miss.cut_off": "The bound cuts off the end of {longer} of {samples:#sample}.",
    "miss.on_cpu": "The CPU ran this model on all of the samples. {causes}",
}
_UNCHECKED = {
    "unchecked.measure": (
        "The gate on the {measure:measure} needs [{agreement?}raw inputs and a task"
        "|{score?}raw inputs and a task|{exact_agreement?}an integer or boolean output"
        "|an output of vectors][{top5_agreement?} with more than five values].",
        "Gate on another measure.",
    ),
    "unchecked.own_reference": (
        "[The device matches the file to {snr_db:db} dB. But the|This NPU has no emulator, so no "
        "answer is from it. Also, the] file is quantized, and what that cost is unknown.",
        "Give its float original as `reference` (--reference).",
    ),
    "unchecked.predict_only": (
        "Nothing was built or run.",
        "[It can only be predicted here: {not_built}"
        "|For a run, drop --predict-only, or the study's predict_only.]",
    ),
    "unchecked.compile_only": ("The study only compiled, so no answer was compared.", TO_RUN_IT),
    "unchecked.no_emulator": (
        "This NPU has no emulator, so the CPU gave the answers, in the NPU's number formats. They "
        "pass, but a fault of the NPU's own would not show.",
        "Run the same study on a machine that has the chip.",
    ),
    "beyond_fp16": (
        "{causes} The CPU cut it to that, but a chip may make it infinite.",
        "{causes} Or check the answers on a real chip.",
    ),
    "unchecked.timed_out": (
        "The emulator did not finish within {limit_s:g} s, so no answer was compared.",
        "Raise limits.timeout_s (--timeout)[, or check fewer than {samples} samples with "
        "accuracy.max_samples (--max-samples)].",
    ),
}
# What lies behind a wrong answer's cause. Most of these are clauses, to end its advice with.
_PRECISIONS = {
    "integers": "[stay in float ({schemes})|run the float model]",
    "halves": "run it in [{schemes}|floats of 32 bits], on a device that has that",
    "8_bit_activations": (
        "[use 16-bit activations ({schemes})|quantize the float model with 16-bit activations]"
    ),
    "4_bit_weights": "give the weights 8 bits[ ({schemes})]",
    "8_bit_weights": "give the weights 16 bits[ ({schemes})]",
    "one_weight_scale": "give the weights a scale per channel, or 16 bits[ ({schemes})]",
    "own_weights": (
        "quantize the float model with more bits for its weights, or a scale per channel"
    ),
    "right_scheme": "Use the scheme [{schemes}|{name}].",
    "untried_precisions": "Compare another precision on this device[, such as {schemes}].",
    "saturation": (
        "Products of unsigned and signed bytes saturate on x86 without VNNI. Use unsigned weights, "
        "or 7-bit ones[ ({schemes})]."
    ),
}
_CAUSES = {
    "output_size": (
        "That size depends on the values, so a small error before it changes it.",
        "Judge the tensors from before that point with --outputs, or use more bits there.",
    ),
    "fp16_overflow": (
        f"fp16 overflows: {_REACHES} {{value:extreme}}, and fp16 ends at 65,504."
        "[ In all, {count} {op_type} operators overflow.]",
        "[{exp?}Subtract the greatest value before it, or use the Softmax operator."
        f"|{_AT_AN_EDGE}|Scale the values down before it and up again later.]"
        f"{_BY_REWRITE}{_ANY_RANGE}",
    ),
    "fp16_underflow": (
        f"fp16 underflows: {_REACHES} only {{value:extreme}}, and fp16 loses its precision below "
        "6.1e-05.",
        f"[{_AT_AN_EDGE}|Scale the values up before it and down again later.]"
        f"{_BY_REWRITE}{_ANY_RANGE}",
    ),
    "fp16_underflow.divisor": (
        "fp16 underflows: {place} divides by up to {value:extreme}, and the device loses the "
        "reciprocal of anything above 16,384.",
        f"Scale the divisor down, and make up for that elsewhere.{_BY_REWRITE}",
    ),
    "fp16_underflow.inputs": (
        "fp16 underflows: {place} needs inputs as small as {value:extreme}, and fp16 loses its "
        "precision below 6.1e-05.",
        f"[{_AT_AN_EDGE}|Scale its inputs, which reach {{typical:rough}}, up and undo that after "
        f"it. If they are squares, work with their roots.]{_BY_REWRITE}",
    ),
    "fp16_cancellation": (
        "fp16 holds three digits, and {place} needs differences within {typical:rough} of values "
        "near {value:extreme}.",
        "Take that offset out of the model: subtract it before the inputs, or add it after the "
        "outputs.",
    ),
    "large_whole_numbers": (
        "{place} works on whole numbers up to {value:extreme}. The device does that in fp16, which "
        "has no odd numbers above 2,048.",
        "[{mod?}Write a % n as a - (a / n) * n, in integers."
        f"|Keep them as integers, in an output of their own if need be.]{_BY_REWRITE}",
    ),
    "mask_constant": (
        "A mask constant of {value:mask} comes from {place}, and [{limit?}fp16 ends at 65,504"
        f"|no one scale holds both it and the values that it masks].{_ALONE}",
        "[Make the constant smaller, with the rewrite {rewrites} (--rewrite)|Change the constant "
        "to -30, which hides a position from a softmax just as well][, or {causes}].",
    ),
    "unlike_ranges": (
        "One tensor holds unlike ranges: {place} reaches {value:extreme}[ at {where}], but "
        f"[{_SCALES}|that part shares its scale].{_ALONE}",
        "[Give each part a scale of its own, with {remedies}|{own?}Give each part a scale of its "
        "own, by quantizing the float model with --outputs {joined:tight}|{softmax?}Keep the "
        "softmax in more bits|Split the tensor or bring its parts to one range][, or {causes}].",
    ),
    "outlier_channel": (
        "An outlier channel sets the scale: {place} reaches {value:extreme} at {where}, but "
        f"{_SCALES}.{_ALONE}",
        "[{causes:sentence} ]If a MatMul or Conv reads it, scale the channel down and its weights "
        "up.",
    ),
    "outlier_weights": (
        "An outlier channel sets the one scale of the weights of {place}: they reach "
        "{value:extreme} at {where}, and the usual channel {typical:rough}. With no activation "
        "rounded it still gives {alone_snr_db:db} dB.",
        "[{causes:sentence}]",
    ),
    "weights": (
        "The weights are rounded too coarsely: with no activation rounded it still gives "
        "{alone_snr_db:db} dB.",
        "[{reference?}Check that the reference is this model's original. ][{causes:sentence}]",
    ),
    "clipping": (
        "The calibration doesn't cover the test inputs: {place} reaches {value:extreme}, and its "
        f"range ends at {{limit:number}}.{_ALONE}",
        "[{seeded?}The test inputs are seeded noise. Give real ones with --inputs."
        "|Calibrate on samples that are like the test inputs, and on more of them.]",
    ),
    "wide_range": (
        "The calibrated range is far too wide: it ends at {limit:number}, and on a test input "
        f"{{place}} reaches only {{value:extreme}}.{_ALONE}",
        "Calibrate on samples that are scaled like the test inputs, and leave extreme ones out."
        "[ If real inputs vary this much, {causes}.]",
    ),
    "other_model": (
        "It rounds nothing, so it computes something other than the reference does"
        "[, from {origin} on].",
        "Check that the reference is this model's original, with the same weights and inputs.",
    ),
    "near_ties": (
        "The values are close until {place}, where those on a boundary go the other way.",
        "Keep its inputs off the boundary: compare whole numbers as integers, or with a margin of "
        "0.5. If either result will do, judge the tensors before it with --outputs.",
    ),
    "near_ties.output": (
        "The numbers before it are right to {close_db:.0f} dB, so rounding only swaps near ties.",
        "Say how many must agree with --min-exact-agreement[ (it meets {accuracy})], or judge the "
        "scores with --outputs.",
    ),
    "rounding": (
        "No one tensor was found to blame. The error of rounding adds up"
        "[, and first grows at {origin}].",
        "[{causes:sentence}]",
    ),
    "rounding.untraced": (
        "The CPU can't run this model, so its own error can't be told from the device's.",
        "Run the float model in the same precision, for which the error can be traced.",
    ),
    "rounding.device": (
        f"The device's rounding[ in {{used}}] is too coarse for this gate.{_OTHERS}",
        "{causes}",
    ),
    "kernel": (
        f"The device gets {{origin}} wrong[ in {{used}}].{_OTHERS}",
        "[Write that operator in another way, with the rewrite {rewrites} (--rewrite). ]"
        "{causes}[{rewrites?}|{uncured?} Write that operator in another way.]",
    ),
    "kernel.fused": (
        "The device gets each operator right alone ({op_types:list}), but not fused[ in {used}]."
        f"{_OTHERS}",
        "[Write the last one in another way, with the rewrite {rewrites} (--rewrite). ]{causes}"
        "[{rewrites?}|{uncured?} Write one of those operators in another way.]",
    ),
    "kernel.untraced": (
        "The device gets the model wrong[ in {used}], at a place that could not be traced."
        f"{_OTHERS}",
        "{causes}[{uncured?} Find the place by judging inner tensors, with --outputs.]",
    ),
    "device.tokens": (_TOKENS, "[Try {schemes}, and compare them.]"),
    "rounding.tokens": (_TOKENS, "[{causes:sentence}]"),
    "rounding.token_activations": (
        _TOKENS,
        "A language model needs more than 8 bits for activations.[ Use {schemes}.]",
    ),
    "weights.tokens": (
        _TOKENS,
        "[Use finer weights ({schemes}).][{mixes?} To keep only the most sensitive matrices in 8 "
        "bits, add `--wider auto`, or `wider: auto` to the scheme.]",
    ),
}
WORDS: dict[str, str | tuple[str, str]] = {
    **_MISSES,
    **_UNCHECKED,
    **_CAUSES,
    **{kind: ("", clause) for kind, clause in _PRECISIONS.items()},
}


def of_gate(gate: Gate) -> str:
    others = (f"{MEASURES[measure]} {least:g}" for measure, least in gate.limits().items())
    return listing([f"{gate.min_snr_db:g} dB", *others], 8)
