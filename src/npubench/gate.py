"""The error gate's one rule. The analysis judges by it, and so does a build that widens layers."""

from collections.abc import Iterator
from dataclasses import replace

from npubench.finding import Finding
from npubench.specs import LEAST_TOKEN_AGREEMENT, Gate
from npubench.store.records import Accuracy, OutputError, Workload
from npubench.store.results import Result
from npubench.tasks import LEAST_AGREEMENT, TASKS


def misses(accuracy: Accuracy, gate: Gate) -> Iterator[Finding]:
    """Each way in which the answer falls short, in the measures that it has."""
    least_db, exact = gate.min_snr_db, gate.min_exact_agreement is not None
    by_snr = (out for out in accuracy.outputs if out.shapes or not (exact and out.discrete))
    worst = min(by_snr, key=lambda output: output.snr_db, default=None)
    if worst and worst.snr_db < least_db:
        yield _wrong_output(worst, accuracy).having(least=least_db)
    elif accuracy.worst_slice and accuracy.worst_slice[1].snr_db < least_db:
        name, wrong = accuracy.worst_slice
        small = wrong.peak * 10 < wrong.output_peak
        yield Finding.of("miss.slice", output=name, least=least_db, small=small, **vars(wrong))
    gate = _for_task(gate, accuracy.task)
    for measure, least in gate.limits().items():
        if (reached := accuracy.value(measure)) is not None and reached < least:
            miss = Finding.of("miss.measure", measure=measure, reached=reached, least=least)
            output = accuracy.worst(measure) if measure not in ("score", "agreement") else None
            yield miss.having(output=output.name) if output and accuracy.outputs[1:] else miss
    if (task := accuracy.task) and task.is_partly_on_cpu:
        # A fault of the device's must not vanish among the CPU's answers.
        least = gate.min_agreement or min(gate.min_score or 0, LEAST_AGREEMENT)
        reached = task.unforeseen.agreement
        if reached is not None and reached < least and reached < (task.tally.agreement or 0):
            yield Finding.of("miss.emulated", reached=reached, least=least)


def passes(accuracy: Accuracy | None, gate: Gate) -> bool:
    return accuracy is not None and not any(misses(accuracy, gate))


def misses_task(accuracy: Accuracy) -> bool:
    """By the default gate. A stored record must not depend on a study's own."""
    reached = accuracy.value("agreement")
    return reached is not None and reached < LEAST_AGREEMENT


def _for_task(gate: Gate, task: object) -> Gate:
    """A task is gated by default, unless the study has its own limit on the score."""
    by_default = task and gate.min_agreement is None and gate.min_score is None
    return replace(gate, min_agreement=LEAST_AGREEMENT) if by_default else gate


def for_workload(workload: Workload, gate: Gate) -> Gate:
    """One flipped rounding spreads, so a sound device also differs from a quantized reference."""
    gate = _for_task(gate, workload.task)
    if workload.shows_quality and gate.min_top1_agreement is None:
        gate = replace(gate, min_top1_agreement=LEAST_TOKEN_AGREEMENT)
    lower = replace(gate, min_snr_db=min(gate.min_snr_db, Gate.min_snr_db))
    return lower if workload.quantized_reference else gate


def shortfalls(result: Result, gate: Gate) -> list[Finding]:
    """Why a cell is inaccurate. Empty if it is not."""
    check, on_cpu, gate = result.check, result.model.accuracy, for_workload(result.workload, gate)
    if check.accuracy and (missed := list(misses(check.accuracy, gate))):
        return missed
    for change in result.workload.changes if check.accuracy else ():
        if change.get("longer"):
            return [replace(change, kind="miss.cut_off")]
    if check.samples_left and on_cpu and not on_cpu.task and (missed := list(misses(on_cpu, gate))):
        return [Finding.of("miss.on_cpu", *missed)]
    return []


def unmeasured(accuracy: Accuracy, gate: Gate) -> Finding | None:
    """Why a limit that the study sets could not be applied. None if all were."""
    if (task := accuracy.task) and task.tally.share is None:
        return Finding.of("unchecked.no_answers", unit=TASKS[task.task].unit)
    for measure in (measure for measure in gate.limits() if accuracy.value(measure) is None):
        return Finding.of("unchecked.measure", measure=measure, **{measure: True})
    return None


def _wrong_output(output: OutputError, accuracy: Accuracy) -> Finding:
    if output.shapes:
        own, right = output.shapes
        return Finding.of("miss.shape", output=output.name, shape=own, right_shape=right)
    if accuracy.mae is None:
        return Finding("miss.not_finite")
    if output.discrete:
        agreement = output.exact_agreement
        return Finding.of("miss.discrete", output=output.name, equal=agreement, db=output.snr_db)
    name = output.name if len(accuracy.outputs) > 1 else None
    return Finding.of("miss.snr", output=name, snr_db=output.snr_db)
