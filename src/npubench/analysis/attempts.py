"""A cell's faults, and the order in which remedies for them are tried.

One cure often uncovers the next fault: an operator moves to the NPU, and is wrong there. So an
attempt that helps becomes the start of further ones, which add the remedies for its own faults.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from npubench import gate
from npubench.analysis import fallbacks, latency, remedies, status, task_score
from npubench.finding import Finding, Remedy
from npubench.models.schemes.catalog import SCHEMES, quantizes, scheme_of
from npubench.models.workloads.catalog import unconverted_scheme
from npubench.store.records import Attempt, Failure
from npubench.store.results import Result, Study

# Remedies that are applied together.
Change = tuple[Remedy, ...]

# These keep the numeric form and the outputs that the user asked for, so they are tried first.
_REPAIRS = ("rewrites", "pin", "bound", "params")
# These keep only a part of the model.
CUTS = ("outputs", "after")
TRIED_KEYS = (*_REPAIRS, "schemes", *CUTS)
_MOST_ATTEMPTS, _SIDE_BY_SIDE = 10, 2
_LEAST_GAIN_DB = 1.0


def faults_of(result: Result, study: Study) -> list[Finding]:
    """Why it has no result, is wrong or falls back, each with the remedies that it can take."""
    if failure := status.failure_of(result):
        return [remedies.for_cell(fallbacks.failure_finding(failure), result)]
    cause = status.diagnosis(result, study)
    falls_back = status.fell_back(result) and result.check.evidence
    return [*filter(None, [cause, status.fallback_of(result) if falls_back else None])]


def attempt_of(change: Change, result: Result, study: Study) -> Attempt:
    check, score = result.check, task_score.of(result)
    out_of_time = check.failure is not None and check.failure.timed_out_s is not None
    return Attempt(
        remedies=change,
        status=status.status_of(result, study.gate),
        faults=tuple(faults_of(result, study)),
        out_of_time=out_of_time,
        evidence=check.evidence,
        precision=check.precision,
        device_ops=check.device_ops,
        cpu_ops=check.cpu_ops if result.cell.device.accelerator else 0,
        snr_db=check.accuracy.snr_db if check.accuracy else None,
        least_snr_db=check.accuracy.least_snr_db if check.accuracy else None,
        samples=result.samples_compared,
        samples_left=check.samples_left,
        task=score and replace(score, differences=()),
        ms=(ms := latency.time_of(result)),
        stand_in_ms=None if ms else latency.time_or_stand_in(result),
        changes=result.workload.changes if any(r.key in ("bound", "after") for r in change) else (),
    )


def progress(attempt: Attempt) -> tuple[bool, int, float]:
    """Greater is nearer to a cure: first a compile, then placement, and then accuracy."""
    compiles = attempt.device_ops + attempt.cpu_ops > 0 or attempt.status not in status.NO_RESULT
    return compiles, -attempt.cpu_ops, attempt.least_snr_db or 0


def is_nearer(attempt: Attempt, other: Attempt) -> bool:
    *placed, snr_db = progress(attempt)
    return (*placed, snr_db - _LEAST_GAIN_DB) > progress(other)


def gives_up_integers(change: Change, result: Result) -> bool:
    floats = (not quantizes(SCHEMES[str(r.value)]) for r in change if r.key == "schemes")
    return quantizes(scheme_of(result.cell)) and any(floats)


def is_wrong_on_cpu(result: Result, study: Study) -> bool:
    """Whether its model misses the gate before any device has a part in it."""
    on_cpu, limits = result.model.accuracy, gate.for_workload(result.workload, study.gate)
    return on_cpu is not None and not gate.passes(on_cpu, limits)


class Search:
    """The attempts on one cell."""

    def __init__(self, result: Result, study: Study) -> None:
        self.result, self._start = result, attempt_of((), result, study)
        self.attempts: list[Attempt] = []
        # A failure that was no attempt's own, such as a lost link. The next run tries again.
        self.mishap: Failure | None = None
        # The attempts that are worth building on, each with its groups of further remedies.
        self._leads = [(self._start, list(_steps(self._start, result)))]
        unconverted = Remedy("schemes", unconverted_scheme(result.cell.workload))
        is_quantized = quantizes(scheme_of(result.cell)) and not result.model.failure
        may_help = is_quantized and _may_be_cured(self._start, result)
        self._in_float: list[Change] = [(unconverted,)] if may_help else []

    def pending(self) -> list[tuple[Change, Attempt]]:
        """The changes to try next, side by side, each with the attempt that it builds on."""
        cures = (attempt.remedies for attempt in self.attempts if attempt.cures)
        # Float is right nearly always, and seldom what someone who quantizes hopes for.
        is_cured = any(not gives_up_integers(change, self.result) for change in cures)
        if is_cured or len(self.attempts) >= _MOST_ATTEMPTS:
            return []
        # It goes with the first attempt, since more bits may well be slower than float.
        in_float = [(change, self._start) for change in self._in_float if self._is_new(change)]
        return [*in_float, *self._most_promising()][:_SIDE_BY_SIDE]

    def is_worth_compiling(self, change: Change, result: Result, study: Study) -> bool:
        """A model that is wrong on the CPU cures nothing, but may show what cures a fallback."""
        is_only_bounded = result.cell.workload.bounds and not result.model.converted
        if is_only_bounded or not is_wrong_on_cpu(result, study):
            return True
        is_misplaced = self._start.cpu_ops > 0 or self._start.status in status.NO_RESULT
        same_scheme = all(remedy.key != "schemes" for remedy in change)
        return is_misplaced and same_scheme and is_wrong_on_cpu(self.result, study)

    def add(self, change: Change, parent: Attempt, result: Result, study: Study) -> None:
        attempt = attempt_of(change, result, study)
        self.attempts.append(attempt)
        if (failure := status.failure_of(result)) and failure.transient and not attempt.out_of_time:
            self.mishap = failure
        # Float has its own faults and cures, even where it starts further from the answer.
        if change in self._in_float or _helps(attempt, parent):
            self._leads.append((attempt, list(_steps(attempt, result))))

    def _most_promising(self) -> list[tuple[Change, Attempt]]:
        for parent, groups in sorted(self._leads, key=lambda lead: progress(lead[0]), reverse=True):
            for group in groups:
                changes = {repr(c): c for c in (self._joined(parent, step) for step in group)}
                if new := [change for change in changes.values() if self._is_new(change)]:
                    return [(change, parent) for change in new]
        return []

    def _joined(self, parent: Attempt, step: Change) -> Change:
        """Rewrites and named values add up. Of any other key, the last value holds."""
        by_key: dict[tuple[str, str], Remedy] = {}
        for remedy in (*parent.remedies, *step):
            key = remedy.key, str(remedy.value) if remedy.key == "rewrites" else ""
            before, value = by_key.get(key, remedy).value, remedy.value
            if isinstance(before, dict) and isinstance(value, dict):
                value = before | value
            by_key[key] = Remedy(remedy.key, value)
        scheme = self.result.cell.scheme
        no_change = remedies.FLOATS if scheme in ("as_is", "fp32") else remedies.schemes(scheme)
        return tuple(by_key[key] for key in sorted(by_key) if by_key[key] not in no_change)

    def _is_new(self, change: Change) -> bool:
        """A rewrite that has nothing to change has nothing in any scheme."""
        repairs = tuple(remedy for remedy in change if remedy.key != "schemes")
        return bool(change) and not any(
            tried.remedies == change or (tried.remedies == repairs and _is_unexplained(tried))
            for tried in self.attempts
        )


def _is_unexplained(attempt: Attempt) -> bool:
    """Whether it failed with no finding to act on, as a rewrite with nothing to change does."""
    return any(fault.kind == "stated" for fault in attempt.faults)


def _helps(attempt: Attempt, parent: Attempt) -> bool:
    """Whether it is nearer to a cure, or as well placed and held up by something else."""
    is_placed_alike = progress(attempt)[:2] == progress(parent)[:2]
    has_new_fault = _kinds(attempt) != _kinds(parent) and not _is_unexplained(attempt)
    return is_nearer(attempt, parent) or (is_placed_alike and has_new_fault)


def _kinds(attempt: Attempt) -> set[str]:
    return {part.kind for fault in attempt.faults for part in fault.walk()}


def _steps(attempt: Attempt, result: Result) -> Iterator[list[Change]]:
    """Groups of changes, the least drastic group first."""
    if not _may_be_cured(attempt, result):
        return
    parts = [part for fault in attempt.faults for part in fault.walk()]
    advised = [remedy for part in parts for remedy in part.remedies]
    # Each cause needs its own cure, and a large model has time for few attempts.
    firsts = (next((r for r in part.remedies if r.key in _REPAIRS), None) for part in parts)
    # A bound that comes with a cut is not enough alone.
    bounded = (part for part in parts if any(r.key == "bound" for r in part.remedies))
    cuts = (remedy for part in bounded for remedy in part.remedies if remedy.key == "after")
    yield [(*filter(None, firsts), *cuts)]
    yield _singly(advised, _REPAIRS)
    long_shots = [Remedy("rewrites", name) for name in remedies.rewrites_for(attempt.faults)]
    if not result.model.failure and (result.check.failure or attempt.cpu_ops):
        long_shots.append(Remedy("rewrites", remedies.FOR_ANY_REFUSAL))
    yield _singly(remedies.applicable(long_shots, result), _REPAIRS)
    yield _singly((r for r in advised if not gives_up_integers((r,), result)), ["schemes"])
    yield _singly(advised, CUTS)


def _may_be_cured(attempt: Attempt, result: Result) -> bool:
    """No change to a model brings a device back."""
    failure = status.failure_of(result)
    outside = failure and (failure.status == "unavailable" or failure.transient)
    return bool(attempt.faults) and not attempt.out_of_time and not outside


def _singly(given: Iterable[Remedy], keys: Sequence[str]) -> list[Change]:
    return [(remedy,) for remedy in given if remedy.key in keys]
