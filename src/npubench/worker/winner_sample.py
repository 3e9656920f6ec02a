"""Generate the sample that a winner checks itself with. It is shipped, so no real one is used.

Noise may leave the ranges that a model was calibrated for, overflow fp16, or give an answer of all
zeros. So several kinds are tried, until the winner answers one nearly as the original does.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files, flow, qdq
from npubench.models.graph.view import QUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.models.tflite.encoding import Encoding
from npubench.models.workloads import masks, seeded
from npubench.models.workloads.load import load_reference
from npubench.specs import DEFAULT_SEED
from npubench.store.records import Output, Port
from npubench.worker import tensors
from npubench.worker.accuracy.meter import whole_slices
from npubench.worker.accuracy.snr import SNR_LIMIT_DB, comparable, snr_db
from npubench.worker.jobs import CheckJob, float_model

# Of the noise, as multiples of the size that an input is likeliest to have.
_SCALES = (1, 0.03, 100, 0.001)
# A sample is good enough at this SNR, or if the device comes this close to the CPU's.
_GOOD_DB, _CLOSE_DB = 20.0, 3.0
# One run of an emulator can take a minute.
_MOST_DEVICE_RUNS = 4


@dataclass(frozen=True)
class _Sample:
    inputs: list[Array]
    # The original's answer by the position of each output that is compared, and its real values.
    expected: dict[int, Array]
    real: list[Array]

    def score_db(self, answer: Sequence[Array]) -> float:
        """The mean SNR of the outputs. One that doesn't vary shows little, and scores 0 at best."""
        scores = []
        for index, expected in self.expected.items():
            if answer[index].size != expected.size:
                scores.append(-SNR_LIMIT_DB)
                continue
            real = np.broadcast_to(self.real[index], expected.shape)
            actual, right = answer[index].reshape(expected.shape)[real], expected[real]
            varies = (right != (right[:1] if right.size > 1 else 0)).any()
            scores.append(min(snr_db(actual, right), _GOOD_DB if varies else 0))
        return sum(scores) / max(len(scores), 1)


def generate(job: CheckJob, *, is_seeded: bool) -> tuple[list[Array], dict[str, Array]]:
    """The inputs, and the arrays that check.py judges the answer by. Raises CellError."""
    graph = Graph(files.read_model(job.model_file))
    device = BACKENDS[job.target.backend].examine(job.target, job.model_file, graph, Path.cwd())
    tried = []
    for cpu_db, sample in itertools.islice(_best_first(job, is_seeded), _MOST_DEVICE_RUNS):
        answer = _decoded(job, device.run(tensors.encode(job.model.inputs, sample.inputs)))
        tried.append((sample.score_db(answer), sample, answer))
        if tried[-1][0] >= cpu_db - _CLOSE_DB:
            break
    for _, sample, answer in sorted(tried, key=lambda attempt: -attempt[0]):
        arrays: dict[str, Array] = {}
        for index, expected in sample.expected.items():
            output = job.workload.outputs[index]
            own = arrays_for_check(output, expected, answer[index], sample.real[index])
            arrays |= {f"{name}_{index}": array for name, array in own.items()}
        if arrays:
            return sample.inputs, arrays
    raise CellError("failed", "The model has no answer to any of the generated inputs.")


def quantized_ranges(job: CheckJob) -> dict[str, tuple[float, float]]:
    """The least and the greatest value that the model can take in each input that it quantizes."""
    graph = Graph(files.read_model(job.model_file))
    encodings = {port.name: tensors.encoding(port) for port in job.model.inputs if port.scale}
    for node in (node for node in graph.nodes if node.op_type == QUANTIZE):
        name = flow.source(graph, node.input[0], flow.RESHAPES | {"Transpose"})
        if name in graph.inputs and (step := qdq.encoding(graph, node)):
            encodings.setdefault(name, Encoding(graph.tensor(node.output[0]).dtype, *step))
    return {
        name: (encoding.low, encoding.high)
        for name, encoding in encodings.items()
        if encoding.dtype in ("int8", "uint8", "int16", "uint16")
    }


def fixed_shapes(job: CheckJob) -> dict[int, tuple[int, ...]]:
    """By each output's position. A file may declare a shape that its graph doesn't give."""
    if job.workload.uncompared or job.workload.crop:
        return {}
    graph = Graph(files.read_model(float_model(job.workload_folder)))
    answers = zip(graph.outputs, tensors.load(job.workload_folder, "reference"), strict=True)
    return {
        index: answer.shape
        for index, (name, answer) in enumerate(answers)
        if answer.shape == graph.tensor(name).shape
    }


def _decoded(job: CheckJob, outputs: Sequence[Array]) -> list[Array]:
    answer = tensors.decode(job.model.outputs, job.workload.crop, outputs)
    # A winner gives the MatMul's product with a leading axis.
    return [answer[0][np.newaxis]] if job.workload.crop else answer


def _best_first(job: CheckJob, is_seeded: bool) -> Iterator[tuple[float, _Sample]]:
    """Samples that the original accepts, each with the winner's score on the CPU."""
    path, crop = float_model(job.workload_folder), job.workload.crop
    original, session = Graph(files.read_model(path)), None
    reference, _ = load_reference(path)
    if reference is None:
        return
    if job.model.converted:
        # The CPU may lack a kernel that the device has.
        with best_effort("Loading the winner on the CPU"):
            session = runtime.open_literal(job.model_file)
    poor, shapes = [], fixed_shapes(job)
    for feed in _feeds(job, original, is_seeded):
        with best_effort("Trying a generated sample"):
            inputs, answer = list(feed.values()), reference(feed)
            if any(answer[index].shape != shape for index, shape in shapes.items()):
                continue
            if crop:
                plain = [Port(name=name, dtype="float32") for name in original.outputs]
                answer = [tensors.decode(plain, crop, answer)[0][np.newaxis]]
            compared = {i: answer[i] for i, out in enumerate(job.workload.outputs) if out.compared}
            sample = _Sample(inputs, compared, masks.real_positions(original, feed, answer))
            if session:
                outputs = runtime.run_once(session, tensors.encode(job.model.inputs, inputs))
                answer = _decoded(job, outputs)
            poor.append((sample.score_db(answer), sample))
        if poor and poor[-1][0] >= _GOOD_DB:
            yield poor.pop()
    yield from sorted(poor, key=lambda scored: -scored[0])


def _feeds(job: CheckJob, graph: Graph, is_seeded: bool) -> Iterator[Feed]:
    if is_seeded:
        yield dict(zip(graph.inputs, tensors.load(job.workload_folder, "inputs"), strict=True))
    known, noise = quantized_ranges(job), seeded.draw(graph, np.random.default_rng(DEFAULT_SEED))
    free = [name for name in noise if name not in masks.of_graph(graph)]
    ranges = {
        name: known.get(port.name) for name, port in zip(noise, job.model.inputs, strict=True)
    }
    floats = [name for name in free if noise[name].dtype.kind == "f"]

    def scaled(scale: float, positive: bool) -> Feed:
        return noise | {n: _scaled(noise[n], ranges[n], scale, positive) for n in floats}

    for positive, scale in itertools.product((False, True), _SCALES) if floats else [(False, 1)]:
        feed = scaled(scale, positive)
        yield seeded.padded(graph, feed) or feed
    # For a model that takes no padding, or whose integers must be sizes or offsets.
    feed, integers = scaled(1, positive=True), [name for name in free if name not in floats]
    yield feed
    for value in (1, 0) if integers else ():
        yield {**feed, **{name: np.full_like(feed[name], value) for name in integers}}


def _scaled(noise: Array, span: tuple[float, float] | None, scale: float, positive: bool) -> Array:
    """Within the span, if there is one. Most noise lies within three standard deviations of 0."""
    low, high = span or (-3, 3)
    values = abs(noise) if low == 0 else noise
    if positive:
        # Clear of 0, for a logarithm or a divisor.
        values = 0.75 * (1 + abs(noise))
    values = scale / 3 * values * np.where(values < 0, -low, high)
    return np.asarray(values.clip(low, high) if span else values, noise.dtype)


def arrays_for_check(output: Output, expected: Array, tuned: Array, real: Array) -> Feed:
    """What check.py needs of one output. Empty if it holds nothing to compare."""
    if tuned.size != expected.size:
        return {}
    tuned = tuned.reshape(expected.shape).astype(np.promote_types(expected.dtype, np.float32))
    # Without the padded, the infinite and the deeply masked values.
    counts = real & comparable(expected, expected) & np.isfinite(expected) & np.isfinite(tuned)
    if not counts.any():
        return {}
    slices = whole_slices(output, expected.shape)
    # A scheme may put a class, beside a box and a score, on a scale whose steps are not whole.
    stays_whole = slices.any() and (tuned == np.rint(tuned)).all(where=slices)
    return {
        "expected": expected,
        "tuned_error": np.asarray(tuned - expected),
        "compared": np.array(True) if counts.all() else counts,
        "whole": slices if stays_whole else np.array(output.discrete),
    }
