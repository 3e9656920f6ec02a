"""Choose a workload's samples: those to test on, to hold out, and to calibrate on."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from npubench.models.graph.view import Graph
from npubench.models.workloads import seeded
from npubench.models.workloads.arrays import Sample, Wanted, read_samples
from npubench.models.workloads.draft import Draft
from npubench.store.labels import files_label
from npubench.worker.jobs import PrepareJob


@dataclass(frozen=True)
class Chosen:
    # Where they came from, in words.
    source: str
    tested: list[Sample]
    # They take no part in calibrating, or in any choice of a scheme's or a rewrite's.
    held_out: list[Sample] = field(default_factory=list)
    # Whether the files hold more.
    truncated: bool = field(default=False, kw_only=True)


def choose(job: PrepareJob, graph: Graph, draft: Draft, wanted: Mapping[str, Wanted]) -> Chosen:
    spec = job.spec
    if not spec.inputs:
        if draft.exact:
            return Chosen(f"seed {spec.seed}", [Sample(draft.exact.draw(), {})])
        if draft.samples:
            return Chosen("the case's own values", [Sample(dict(f), {}) for f in draft.samples])
        rng = np.random.default_rng(spec.seed)
        draws = (seeded.samples(graph, rng) for _ in range(2 if spec.holds_out else 1))
        return Chosen(f"seed {spec.seed}", *([Sample(f, {}) for f in feeds] for feeds in draws))
    most, source = job.max_samples * (2 if spec.holds_out else 1), files_label(spec.inputs)
    samples = list(itertools.islice(read_samples(spec.inputs, wanted), most + 1))
    if truncated := len(samples) > most:
        samples, source = samples[:most], f"the first {most} samples of {source}"
    if not spec.holds_out:
        return Chosen(source, samples, truncated=truncated)
    # A copy of a sample on the other side would give the answer away.
    distinct = list({_content(sample): sample for sample in samples}.values())
    if len(distinct) > 1:
        return Chosen(source, *_halves(distinct, np.random.default_rng(spec.seed)))
    others = list(itertools.islice(calibration(job, wanted, distinct), job.max_samples))
    return Chosen(source, others, distinct) if others else Chosen(source, distinct)


def calibration(
    job: PrepareJob, wanted: Mapping[str, Wanted], held_out: list[Sample]
) -> Iterator[Sample]:
    held = set(map(_content, held_out))
    samples = read_samples(job.spec.calibration, wanted)
    return (sample for sample in samples if not held or _content(sample) not in held)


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
