"""The user's own measure of a scheme's model, on the CPU. It costs far less than an emulator."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from npubench.models import runtime
from npubench.store.records import Model
from npubench.worker import pulse, tensors
from npubench.worker.accuracy.function import Scorer
from npubench.worker.jobs import CheckJob


def score_model(job: CheckJob) -> Iterator[Model]:
    """It is not stored, since a model's record does not depend on the function."""
    model, folder = job.model, job.workload_folder
    assert job.function
    assert model.accuracy
    scorer = Scorer(job.function, job.workload, folder)
    session = runtime.open_literal(job.model_file)
    scores = []
    for sample in pulse.each(job.samples):
        feed = tensors.encode(model.inputs, tensors.load(folder, "inputs", sample))
        outputs = tensors.decode(model.outputs, job.workload.crop, runtime.run_once(session, feed))
        scores.append(scorer.score(sample, outputs))
    yield replace(model, accuracy=replace(model.accuracy, score=statistics.fmean(scores)))
