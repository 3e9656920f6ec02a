"""Hold an answer against the gate."""

from collections.abc import Iterator
from dataclasses import replace

from npubench.analysis.words import listing, number
from npubench.specs import Gate
from npubench.store.records import Accuracy, OutputError
from npubench.store.results import Result

# The measures that a study may gate on, beside the SNR: each one's column, and its name in words.
MEASURES = {
    "cosine": "cosine",
    "top1_agreement": "top-1 agreement",
    "top5_agreement": "top-5 agreement",
    "exact_agreement": "exact agreement",
    "score": "score",
}


def describe(gate: Gate) -> str:
    others = (f"{MEASURES[measure]} {least:g}" for measure, least in gate.limits().items())
    return listing([f"{gate.min_snr_db:g} dB", *others], 8)


def passes(accuracy: Accuracy | None, gate: Gate) -> bool:
    return accuracy is not None and accuracy.meets(gate)


def shortfalls(result: Result, gate: Gate) -> list[str]:
    """Why a cell is inaccurate, in sentences. Empty if it is not."""
    check, on_cpu = result.check, result.model.accuracy
    if result.workload.quantized_reference:
        # One flipped rounding spreads, so a sound device also differs from such a reference.
        gate = replace(gate, min_snr_db=min(gate.min_snr_db, Gate.min_snr_db))
    if found := list(misses(check.accuracy, gate)) if check.accuracy else []:
        return found
    if check.samples_left and on_cpu and (found := list(misses(on_cpu, gate))):
        return ["The CPU ran this model on all of the samples.", *found]
    return []


def misses(accuracy: Accuracy, gate: Gate) -> Iterator[str]:
    """A sentence for each way in which the answer falls short."""
    worst = min(accuracy.gated_by_snr(gate), key=lambda one: one.snr_db, default=None)
    below = f"below the gate of {gate.min_snr_db:g} dB"
    if worst and worst.snr_db < gate.min_snr_db:
        yield _wrong_output(worst, accuracy, below)
    elif (found := accuracy.worst_part) and found[1].snr_db < gate.min_snr_db:
        name, part = found
        smaller = part.peak * 10 < part.output_peak
        scales = f" They reach {number(part.peak)}, and the rest {number(part.output_peak)}."
        yield (
            f"Part of the output '{name}' is wrong: {part.where} score {part.snr_db:z.1f} dB on "
            f"their own scale, {below}.{scales if smaller else ''}"
        )
    for measure, least in gate.limits().items():
        if (reached := accuracy.value(measure)) is not None and reached < least:
            output = accuracy.worst(measure) if measure != "score" else None
            of = f" of '{output.name}'" if output and len(accuracy.outputs) > 1 else ""
            yield f"The {MEASURES[measure]}{of} is {reached:.6g}, below the gate of {least:g}."


def unmeasured(accuracy: Accuracy, gate: Gate) -> str:
    """Why a gate that the study sets could not be applied. Empty if all were."""
    for measure in (measure for measure in gate.limits() if accuracy.value(measure) is None):
        needs = "an integer or boolean output" if "exact" in measure else "an output of vectors"
        if measure == "top5_agreement":
            needs += " with more than five values"
        return f"The gate on the {MEASURES[measure]} needs {needs}. Gate on another measure."
    return ""


def _wrong_output(output: OutputError, accuracy: Accuracy, below: str) -> str:
    if output.shapes:
        own, right = output.shapes
        return f"The output '{output.name}' is {own}, where the reference is {right}."
    if accuracy.mae is None:
        return "The output holds NaN or infinity."
    if output.discrete:
        return (
            f"The output '{output.name}' equals the reference in {output.exact_agreement:.1%} of "
            f"its values. Against a constant answer that is {output.snr_db:z.1f} dB, {below}."
        )
    of = f" of '{output.name}'" if len(accuracy.outputs) > 1 else ""
    return f"The signal-to-error ratio{of} is {output.snr_db:z.1f} dB, {below}."
