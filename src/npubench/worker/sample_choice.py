"""Choose a workload's samples: those to test on, to hold out, and to calibrate on."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from npubench.errors import CellError
from npubench.finding import Finding
from npubench.models.graph.view import Graph
from npubench.models.workloads import seeded
from npubench.models.workloads.arrays import Sample, Wanted, read_samples
from npubench.models.workloads.draft import Draft
from npubench.specs import FEW_SAMPLES
from npubench.store import notes
from npubench.store.labels import data_label
from npubench.worker.jobs import PrepareJob
from npubench.worker.raw.items import content, is_raw


@dataclass(frozen=True, kw_only=True)
class Chosen:
    """Raw data is prepared as it is read, so each iterable can be read once."""

    # Where they came from, in words.
    source: str
    # The first of the samples to test on, and the rest.
    tested: list[Sample]
    more_tested: Iterable[Sample] = ()
    # They take no part in calibrating, or in any choice of a scheme's or a rewrite's.
    held_out: Iterable[Sample] = ()
    # Those that are set aside from the same files, and those from the files of `calibration`.
    for_calibration: Iterable[Sample] = ()
    calibration: Iterable[Sample] = ()
    # Whether the files hold more.
    truncated: bool = False
    # What came of preparing raw data, once all has been read.
    findings: Callable[[], Iterable[Finding]] = tuple


def choose(job: PrepareJob, graph: Graph, draft: Draft, wanted: Mapping[str, Wanted]) -> Chosen:
    if any(map(is_raw, job.spec.inputs)):
        return _from_raw_data(job, wanted)
    source, tested, held_out, truncated = _from_arrays(job, graph, draft, wanted)
    others = _calibration(job, wanted, held_out)
    return Chosen(
        source=source, tested=tested, held_out=held_out, calibration=others, truncated=truncated
    )


def _from_raw_data(job: PrepareJob, wanted: Mapping[str, Wanted]) -> Chosen:
    # Imported here, since only raw data needs its libraries.
    from npubench.worker.raw.samples import RawData, split

    spec, data = job.spec, RawData(job.spec, wanted)
    notes.save(job.folder, notes.KEY, data.preparer.key() | {"batch": data.batch})
    sides = split(data.read(spec.inputs), calibrates=not spec.calibration, holds_out=spec.holds_out)
    most = job.max_samples * data.batch
    tested, calibration = data.samples(sides.tested[:most]), _calibration(job, wanted, [])
    if any(map(is_raw, spec.calibration)):
        held = set(map(content, sides.held_out))
        calibration = data.samples(
            [i for i in data.read(spec.calibration) if content(i) not in held]
        )
    if not (first := list(itertools.islice(tested, FEW_SAMPLES))):
        raise CellError(
            "failed", f"No test sample in {data_label(spec, spec.inputs)} can be decoded."
        )
    return Chosen(
        source=data_label(spec, spec.inputs),
        tested=first,
        more_tested=tested,
        held_out=data.samples(sides.held_out[:most]),
        for_calibration=data.samples(sides.for_calibration),
        calibration=calibration,
        truncated=len(sides.tested) > most,
        findings=data.findings,
    )


def _from_arrays(
    job: PrepareJob, graph: Graph, draft: Draft, wanted: Mapping[str, Wanted]
) -> tuple[str, list[Sample], list[Sample], bool]:
    """Their source, the samples to test on and to hold out, and whether the files hold more."""
    spec = job.spec
    if not spec.inputs:
        if draft.exact:
            return f"seed {spec.seed}", [Sample(draft.exact.draw(), {})], [], False
        if draft.samples:
            return "the case's own values", [Sample(dict(f), {}) for f in draft.samples], [], False
        rng = np.random.default_rng(spec.seed)
        tested = [Sample(feed, {}) for feed in seeded.samples(graph, rng)]
        held_out = [Sample(f, {}) for f in seeded.samples(graph, rng)] if spec.holds_out else []
        return f"seed {spec.seed}", tested, held_out, False
    most, source = job.max_samples * (2 if spec.holds_out else 1), data_label(spec, spec.inputs)
    samples = list(itertools.islice(read_samples(spec.inputs, wanted), most + 1))
    if truncated := len(samples) > most:
        samples, source = samples[:most], f"the first {most} samples of {source}"
    if not spec.holds_out:
        return source, samples, [], truncated
    # A copy of a sample on the other side would give the answer away.
    distinct = list({_content(sample): sample for sample in samples}.values())
    if len(distinct) > 1:
        return source, *_halves(distinct, np.random.default_rng(spec.seed)), False
    others = list(itertools.islice(_calibration(job, wanted, distinct), job.max_samples))
    return (source, others, distinct, False) if others else (source, distinct, [], False)


def _calibration(
    job: PrepareJob, wanted: Mapping[str, Wanted], held_out: list[Sample]
) -> Iterator[Sample]:
    held = set(map(_content, held_out))
    samples = read_samples(job.spec.calibration, wanted)
    if any(map(is_raw, job.spec.calibration)):
        from npubench.worker.raw.samples import RawData

        data = RawData(job.spec, wanted)
        samples = data.samples(data.read(job.spec.calibration))
    yield from (sample for sample in samples if not held or _content(sample) not in held)


def _halves(samples: list[Sample], rng: np.random.Generator) -> tuple[list[Sample], list[Sample]]:
    """One of each two neighbours, by lot: a file may be sorted by class, or alternate them."""
    sides: tuple[list[Sample], list[Sample]] = [], []
    for start in range(0, len(samples), 2):
        pair = samples[start : start + 2]
        # The first sample is the one that is timed.
        swapped = start > 0 and rng.random() < 0.5
        for side, sample in zip(sides, pair[::-1] if swapped else pair, strict=False):
            side.append(sample)
    return sides


def _content(sample: Sample) -> bytes:
    return hashlib.sha256(b"".join(array.tobytes() for array in sample.feed.values())).digest()
