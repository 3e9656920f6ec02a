"""How a decoder's next-token predictions differ from the float model's, along a given text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.backends.catalog import BACKENDS
from npubench.config.scenarios import DECODE, PHASES, PREFILL
from npubench.errors import CellError
from npubench.models.decoder.generation import Generation
from npubench.models.decoder.sizes import Window, window_of
from npubench.models.runtime import Array
from npubench.store.records import Accuracy, Output
from npubench.worker import tensors
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.accuracy.vectors import Vectors
from npubench.worker.check import Driver, Run
from npubench.worker.decoder import folders
from npubench.worker.jobs import CheckJob


class DecoderDriver(Driver):
    def __init__(self, job: CheckJob) -> None:
        super().__init__(job)
        self.graph_files = folders.graph_files(job.model, job.model_folder)
        if BACKENDS[name := job.target.backend].takes.tflite:
            message = f"A language model needs ONNX Runtime, which {name} doesn't use."
            raise CellError("unsupported", message)

    def compare(self, runs: Sequence[Run], samples: Iterable[int]) -> tuple[Accuracy, None]:
        spec, folder = self.job.spec, self.job.workload_folder
        loop = folders.generation(spec, folder, self.job.model, *runs)
        return measure(loop, window_of(spec), folder, samples), None


def measure(loop: Generation, window: Window, folder: Path, samples: Iterable[int]) -> Accuracy:
    # Prefill and decode are judged apart too, so that many right tokens can't hide a wrong graph.
    meters = {name: ErrorMeter([Output(name=name)], detailed=False) for name in PHASES}
    vectors, divergence = Vectors(), 0.0
    for index in samples:
        (passage,), (right,) = (
            tensors.load(folder, role, index) for role in ("inputs", "reference")
        )
        for phase, first, logits in _logits(loop, window, passage):
            with np.errstate(all="ignore"):
                own, expected = _centred(logits), _centred(right[first : first + len(logits)])
                meters[phase].add([own], [expected], [np.array(True)])
                vectors.add(own, expected, np.ones(own.shape, bool))
                divergence += kl_divergence(expected, own)
    worst = min((meter.result() for meter in meters.values()), key=lambda phase: phase.snr_db)
    return replace(
        worst,
        outputs=(replace(worst.outputs[0], name="logits", **vectors.measures()),),
        kl_divergence=divergence / vectors.count if np.isfinite(divergence) else None,
        tokens=vectors.count,
    )


def kl_divergence(right: Array, own: Array) -> float:
    """In nats, summed over the rows of two tables of logits."""
    log_right, log_own = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (right, own))
    return max(float(np.sum(np.exp(log_right) * (log_right - log_own))), 0.0)


def _logits(loop: Generation, window: Window, passage: Array) -> Iterator[tuple[str, int, Array]]:
    """The text is fed as it is, whatever the model would have chosen, so the two never diverge."""
    prompt = max(len(passage) - window.checked_steps, 1)
    loop.length = 1
    for first in range(0, prompt, window.chunk):
        yield PREFILL, first, loop.real(loop.read(passage[:prompt][first : first + window.chunk]))
    for first in range(prompt, len(passage)):
        yield DECODE, first, loop.real(loop.decode(passage[first]))[None]


def _centred(logits: Array) -> Array:
    """Adding one number to all of a token's logits changes no probability, so it is no error."""
    return np.asarray(logits - logits.mean(axis=1, keepdims=True, dtype=np.float64))
