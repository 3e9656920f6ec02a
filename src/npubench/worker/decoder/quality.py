"""How a decoder's next-token predictions differ from the float model's, along a given text."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.decoder import sizes
from npubench.models.decoder.generation import Generation, Step
from npubench.models.decoder.sizes import Window, window_of
from npubench.models.runtime import Array, Feed
from npubench.store.records import Accuracy, Workload
from npubench.worker import tensors
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.vectors import Vectors
from npubench.worker.check import Driver, Run
from npubench.worker.decoder import folders
from npubench.worker.jobs import CheckJob

# A perplexity beyond this is no float. A NaN is not below it either.
_MOST_NATS = 700


class DecoderDriver(Driver):
    def __init__(self, job: CheckJob) -> None:
        super().__init__(job)
        self.graph_files = folders.graph_files(job.model, job.model_folder)
        if BACKENDS[name := job.target.backend].takes.tflite:
            message = f"A language model needs ONNX Runtime, which {name} doesn't use."
            raise CellError("unsupported", message)

    def compare(self, runs: Sequence[Run], samples: Iterable[int]) -> tuple[Accuracy, None]:
        job, session = self.job, functools.cache(lambda: runtime.open_literal(self.graph_files[-1]))
        loop = folders.generation(job.spec, job.workload_folder, job.model, *runs)
        # An emulator would take an hour for a long context, so the CPU reads what is not judged.
        on_cpu = None if job.target.silicon else lambda feed: runtime.run_once(session(), feed)
        window = window_of(job.spec)
        return measure(loop, window, job.workload_folder, job.workload, samples, on_cpu), None

    def feed(self) -> Feed:
        job = self.job
        return folders.generation(job.spec, job.workload_folder, job.model, lambda _: ()).feed()


def measure(
    loop: Generation,
    window: Window,
    folder: Path,
    workload: Workload,
    samples: Iterable[int],
    unjudged: Step | None = None,
) -> Accuracy:
    """`unjudged` runs the chunks that only fill the cache."""
    # These are judged apart too, so that many right tokens can't hide a wrong graph or position.
    meters: dict[tuple[bool, bool], ErrorMeter] = {}
    vectors, late, divergence, surprises = Vectors(), Vectors(), 0.0, []
    for index in samples:
        (passage,), (right,) = (
            tensors.load(folder, role, index) for role in ("inputs", "reference")
        )
        for run, logits in _logits(loop, window, passage, unjudged):
            with np.errstate(all="ignore"):
                own, expected = _centred(logits), _centred(right[: len(logits)])
                meter = meters.setdefault(
                    (run.is_step, run.is_late), ErrorMeter(workload.outputs, detailed=False)
                )
                meter.add([own], [expected], [np.array(True)])
                for tally in (vectors, late) if run.is_late else (vectors,):
                    tally.add(own, expected, np.ones(own.shape, bool))
                divergence += kl_divergence(expected, own)
                log_own, log_right = map(_log_probabilities, (own, expected))
            # The text's own next tokens. Its last has none.
            following = passage[run.first + 1 : run.end + 1]
            surprises.append(
                [-x[np.arange(len(following)), following] for x in (log_own, log_right)]
            )
            right = right[len(logits) :]
    worst = min((meter.result() for meter in meters.values()), key=lambda part: part.snr_db)
    own_perplexity, right_perplexity = (
        math.exp(nats) if workload.shows_quality and nats < _MOST_NATS else None
        for nats in np.hstack(surprises).mean(axis=1)
    )
    return replace(
        worst,
        outputs=(replace(worst.outputs[0], **vectors.measures()),),
        kl_divergence=divergence / vectors.count if np.isfinite(divergence) else None,
        tokens=vectors.count,
        perplexity=own_perplexity,
        reference_perplexity=right_perplexity,
        late_top1_agreement=late.measures().get("top1_agreement"),
    )


def kl_divergence(right: Array, own: Array) -> float:
    """In nats, summed over the rows of two tables of logits."""
    log_right, log_own = map(_log_probabilities, (right, own))
    return max(float(np.sum(np.exp(log_right) * (log_right - log_own))), 0.0)


def _log_probabilities(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _logits(
    loop: Generation, window: Window, passage: Array, unjudged: Step | None
) -> Iterator[tuple[sizes.Run, Array]]:
    """The text is fed as it is, whatever the model would have chosen, so the two never diverge."""
    loop.length = 1
    for run in window.runs(len(passage)):
        if run.is_step:
            yield run, loop.real(loop.decode(passage[run.first]))[None]
        elif run.is_judged:
            yield run, loop.real(loop.read(passage[run.first : run.end]))
        else:
            loop.read(passage[run.first : run.end], unjudged)


def _centred(logits: Array) -> Array:
    """Adding one number to all of a token's logits changes no probability, so it is no error."""
    return np.asarray(logits - logits.mean(axis=1, keepdims=True, dtype=np.float64))
