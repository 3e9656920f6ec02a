"""What to do about a faulty cell, given all that was tried.

The study's other schemes and rewrites of the same workload count as tried too. So the advice never
names what has just failed, or a set-up that is slower than one which has passed.
"""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from npubench.analysis import attempts, best, status, task_score
from npubench.analysis.attempts import CUTS, TRIED_KEYS, Change
from npubench.analysis.remedies import FLOATS, schemes
from npubench.analysis.wording import catalog as wording
from npubench.analysis.words import sentence
from npubench.finding import Finding, Remedy
from npubench.models.rewrites.catalog import added
from npubench.store.records import Attempt
from npubench.store.results import Result, Study

_FLAGS = {"rewrites": "--rewrite", "schemes": "--scheme", "params": "--dim"}


def cure_of(result: Result, study: Study) -> Attempt | None:
    """The best change that is known to make a faulty cell right and wholly on its device."""
    faults = attempts.faults_of(result, study)
    cures = [attempt for attempt in _tried(result, study) if attempt.cures] if faults else []
    # Where nothing was tried on purpose, the study's float cell must not hide the finding's advice.
    advised = [(remedy,) for remedy in _remedies(faults)]
    if not cures or not (result.advice or any(cure.remedies in advised for cure in cures)):
        return None
    whole = [cure for cure in cures if all(r.key not in CUTS for r in cure.remedies)] or cures
    contenders = (
        best.Contender(
            ms=cure.ms or cure.stand_in_ms,
            measured=cure.evidence == "measured",
            changes=len(cure.remedies),
        )
        for cure in whole
    )
    return whole[best.best(dict(enumerate(contenders)), study.same_within_pct)]


def placing(result: Result, study: Study) -> Attempt | None:
    """The attempt that gets the most onto the device, whatever its answer."""
    start = attempts.progress(attempts.attempt_of((), result, study))
    own = result.advice.attempts if result.advice else ()
    further = (a for a in own if a.device_ops and attempts.progress(a)[:2] > start[:2])
    return max(further, key=attempts.progress, default=None)


def of(result: Result, study: Study, faults: Sequence[Finding] | None = None) -> Finding | None:
    """A finding whose advice is the next step: for the given faults, or for all of the cell's."""
    if not (faults := faults or attempts.faults_of(result, study)):
        return None
    tried, advice = _tried(result, study), result.advice
    failed = [remedy for attempt in tried for remedy in _ruled_out(attempt)]
    if cure := cure_of(result, study):
        cured = _outcome("tried.cured", cure, result, study)
        if not attempts.gives_up_integers(cure.remedies, result):
            return cured
        # Another scheme that was not tried might be slower than this one.
        left = (_without(fault, [*failed, *_remedies(faults)]) for fault in faults)
        return cured.having(*left, scheme=result.cell.scheme)
    if advice and (partial := _partial(result, study, advice.attempts)):
        left = (_without(fault, failed) for fault in partial.faults)
        details = what_is_wrong(partial)
        return _outcome("tried.partly", partial, result, study).having(*left, details=details)
    if status.failure_of(result) and faults[0].kind == "stated":
        # Such a failure's own words say what to do.
        return None
    left = (_without(fault, failed) for fault in faults)
    if advice and advice.ran_out_s:
        return Finding.of("tried.out_of_time", *left, seconds=advice.ran_out_s)
    if advice:
        return _in_vain(result, study, advice.attempts, faults, failed)
    step = Finding.of("tried.not", *left)
    has_remedies = any(remedy.key in TRIED_KEYS for remedy in _remedies([step]))
    return step.having(can_be_tried=has_remedies and result.cell.workload.kind.tries_advice)


def words(result: Result, study: Study, faults: Sequence[Finding] | None = None) -> str:
    step = of(result, study, faults)
    return wording.advice(step) if step else ""


def row(result: Result, study: Study, fault: Finding) -> dict[str, Any]:
    """The columns of tables/findings.csv that say what to do about this fault."""
    step, cure = of(result, study, [fault]), cure_of(result, study)
    assert step
    remedies = [as_keys(cure.remedies)] if cure else wording.row(step)["remedies"]
    return {"next_step": wording.advice(step), "remedies": remedies}


def what_is_wrong(attempt: Attempt) -> str:
    # Of a fallback, the attempt has the counts.
    parts = (f.causes if f.topic in ("fallback", "unused") else [f] for f in attempt.faults)
    return wording.details(itertools.chain(*parts))


def as_keys(change: Change) -> dict[str, Any]:
    """The change in a study's own keys."""
    rewrites = added((), [str(remedy.value) for remedy in change if remedy.key == "rewrites"])
    others = {remedy.key: remedy.value for remedy in change if remedy.key != "rewrites"}
    return ({"rewrites": "+".join(rewrites)} if rewrites else {}) | others


def _flags(change: Change, result: Result, study: Study) -> str:
    """The change as flags of `bench`, which take the place of any with the same names."""
    keys, arguments = as_keys(change), []
    if "rewrites" in keys:
        more = keys["rewrites"].split("+")
        names = added(result.cell.workload.rewrites, more)
        keys["rewrites"] = "+".join(_as_given(name, study) for name in names)
    for key, value in keys.items():
        if isinstance(value, dict):
            values = [f"{name}={setting}" for name, setting in value.items()]
        else:
            values = [value if isinstance(value, str) else ",".join(value)]
        arguments += [f"{_FLAGS.get(key, f'--{key}')} {shlex.quote(text)}" for text in values]
    return " ".join(arguments)


def _as_given(rewrite: str, study: Study) -> str:
    """A cell names the user's own rewrite without its folder."""
    texts = (text for sweep in study.config["sweeps"] for text in sweep.get("rewrites", ()))
    given = (word.strip() for text in texts for word in text.split("+"))
    in_folders = (word for word in given if word.replace("\\", "/").endswith(f"/{rewrite}"))
    return next(in_folders, rewrite)


def _outcome(kind: str, attempt: Attempt, result: Result, study: Study) -> Finding:
    spec, measured = result.cell.workload, attempt.evidence == "measured"
    keys = as_keys(attempt.remedies)
    # A flag that is repeated adds to the first one, and a command's flags go to all of its models.
    repeated = (key for key in ("rewrites", *CUTS) if key in keys and getattr(spec, key))
    has_other_models = any(other.cell.workload.name != spec.name for other in study.results)
    return Finding.of(
        kind,
        flags=_flags(attempt.remedies, result, study),
        replaces=tuple(_FLAGS.get(key, f"--{key}") for key in repeated),
        alone=has_other_models and keys.keys() != {"schemes"},
        accelerator=result.cell.device.accelerator,
        cpu_ops=attempt.cpu_ops or None,
        total=attempt.cpu_ops + attempt.device_ops,
        snr_db=attempt.snr_db,
        emulated=attempt.evidence == "emulated",
        on_stand_in=attempt.evidence == "compiled",
        measured_ms=attempt.ms if measured else None,
        estimate_ms=None if measured or attempt.cpu_ops else attempt.ms,
        samples=attempt.samples,
        all_samples=attempt.samples + attempt.samples_left
        if attempt.samples_left and not attempt.task
        else None,
        score=sentence(task_score.briefly(attempt.task))
        if attempt.task and attempt.task.tally.total
        else None,
        out_of_time=attempt.out_of_time,
        unjudged=attempt.snr_db is None,
        changes=wording.details(attempt.changes),
    )


def _in_vain(
    result: Result,
    study: Study,
    own: Sequence[Attempt],
    faults: Sequence[Finding],
    failed: Sequence[Remedy],
) -> Finding:
    """What the author must change is what the nearest attempt still has wrong."""
    step = Finding.of("tried.in_vain", count=len(own) or None)
    start = attempts.attempt_of((), result, study)
    as_asked = (a for a in own if all(remedy.key != "schemes" for remedy in a.remedies))
    nearer = (a for a in as_asked if a.snr_db is not None and attempts.is_nearer(a, start))
    if nearest := max(nearer, key=attempts.progress, default=None):
        faults, step = nearest.faults, step.having(details=what_is_wrong(nearest))
    return step.having(*(_without(fault, failed) for fault in faults))


def _partial(result: Result, study: Study, own: Sequence[Attempt]) -> Attempt | None:
    """The attempt that gets the most onto the device. Only its bound may spoil a right answer."""
    start = attempts.progress(attempts.attempt_of((), result, study))
    further = (a for a in own if a.device_ops and attempts.progress(a)[:2] > start[:2])
    was_wrong = attempts.is_wrong_on_cpu(result, study)
    sound = (
        a for a in further if was_wrong or a.status != "inaccurate" or a.faults[0].kind == "padding"
    )
    as_asked = (a for a in sound if not attempts.gives_up_integers(a.remedies, result))
    return max(as_asked, key=attempts.progress, default=None)


def _tried(result: Result, study: Study) -> list[Attempt]:
    own = result.advice.attempts if result.advice else ()
    return [*_in_the_study(result, study), *own]


def _in_the_study(result: Result, study: Study) -> Iterator[Attempt]:
    cell, asked = result.cell, result.cell.workload.rewrites
    for other in study.other_set_ups(result):
        rewrites, differs = other.cell.workload.rewrites, other.cell.scheme != cell.scheme
        is_judged = other.check.accuracy or status.failure_of(other) or status.fell_back(other)
        # A variant of a study's own scheme has a name that no sweep can ask for.
        if is_judged and {*asked} <= {*rewrites} and not (differs and other.cell.definition):
            more = (Remedy("rewrites", name) for name in rewrites if name not in asked)
            change = (*more, *(schemes(other.cell.scheme) if differs else ()))
            yield attempts.attempt_of(change, other, study)


def _ruled_out(attempt: Attempt) -> Sequence[Remedy]:
    if attempt.cures or attempt.out_of_time:
        return ()
    # A device that computes in fp16 does so whichever float type it is given.
    all_floats = attempt.precision == "fp16" and any(r in FLOATS for r in attempt.remedies)
    return [*attempt.remedies, *(FLOATS if all_floats else ())]


def _remedies(findings: Sequence[Finding]) -> list[Remedy]:
    return [remedy for finding in findings for part in finding.walk() for remedy in part.remedies]


def _without(finding: Finding, failed: Sequence[Remedy]) -> Finding:
    """A cause that is nothing but advice goes too, once all of its remedies have failed."""

    def is_spent(cause: Finding) -> bool:
        all_failed = bool(cause.remedies) and all(remedy in failed for remedy in cause.remedies)
        return all_failed and not wording.detail(cause)

    causes = tuple(_without(cause, failed) for cause in finding.causes if not is_spent(cause))
    remedies = tuple(remedy for remedy in finding.remedies if remedy not in failed)
    return replace(finding, remedies=remedies, causes=causes)
