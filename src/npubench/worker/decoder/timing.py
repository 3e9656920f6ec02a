"""Load a decoder so that one timed run is a whole prompt, or one generated token."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnxruntime as ort

from npubench.backends.backend import Call, Runner
from npubench.backends.catalog import BACKENDS
from npubench.config.scenarios import PREFILL
from npubench.errors import CellError
from npubench.models.decoder import sizes
from npubench.models.decoder.generation import Generation, Step
from npubench.models.runtime import Array, Feed
from npubench.worker import tensors
from npubench.worker.decoder import folders
from npubench.worker.jobs import CheckJob, RoundJob


def open_generation(checked: CheckJob, mode: str) -> tuple[Generation, Runner]:
    """With a runner that describes its sessions."""
    load = BACKENDS[checked.target.backend].load
    assert load
    paths = folders.graph_files(checked.model, checked.model_folder)
    runners = [load(checked.target, mode, path, {}) for path in paths]
    if runners[0].session is None:
        reason = "A language model is timed only through ONNX Runtime, and without graph capture."
        raise CellError("unsupported", reason)
    shared, cache = runners[0].shared_like, dict[str, ort.OrtValue]()

    def allocate(name: str, shape: tuple[int, ...], dtype: str) -> Array:
        """In memory that the device shares, if it offers any. A step then copies none of it."""
        array = np.empty(shape, dtype)
        cache[name], view = (
            shared(array) if shared else (ort.OrtValue.ortvalue_from_numpy(array), array)
        )
        return view

    folder, model = checked.workload_folder, checked.model
    steps = (_bound(runner.session, cache, in_place=model.fused) for runner in runners)
    loop = folders.generation(checked.spec, folder, model, *steps, allocate=allocate)
    # The first one's `confirm` reads the log of them all.
    return loop, replace(runners[0], device_nodes=sum(r.device_nodes for r in runners))


def loader(job: RoundJob) -> Callable[[], Runner]:
    (passage,) = tensors.load(job.checked.workload_folder, "inputs")
    return lambda: _load(job, passage)


def _load(job: RoundJob, passage: Array) -> Runner:
    loop, runner = open_generation(job.checked, job.mode)
    window = sizes.window_of(job.checked.spec)
    prompt = np.resize(passage, window.prompt)

    def first_token() -> int:
        loop.length = 1
        return int(loop.prefill(prompt).argmax())

    def generating() -> Call:
        first = token = first_token()

        def next_token() -> None:
            nonlocal token
            if loop.length == window.context:
                loop.length, token = 1 + window.prompt, first
            token = int(loop.decode(token).argmax())

        return next_token

    return replace(runner, bind=(lambda: first_token) if job.scenario == PREFILL else generating)


def _bound(
    session: ort.InferenceSession, cache: Mapping[str, ort.OrtValue], *, in_place: bool
) -> Step:
    """`in_place` binds the cache once, as both input and output, so that a step adds to it."""
    binding, is_bound = session.io_binding(), False
    outputs = ["logits"] if in_place else [output.name for output in session.get_outputs()]

    def step(feed: Feed) -> Sequence[Array]:
        nonlocal is_bound
        # Anew, since a binding would hold on to the last logits and their shape.
        for name in outputs:
            binding.bind_output(name)
        # Otherwise in each step: a GPU gets its copy of an input when that is bound.
        for name, value in () if is_bound else cache.items():
            binding.bind_ortvalue_input(name, value)
            if in_place:
                binding.bind_ortvalue_output(name.replace("past_", "new_"), value)
        is_bound = in_place
        for name in feed.keys() - cache.keys():
            binding.bind_cpu_input(name, feed[name])
        session.run_with_iobinding(binding)
        values = binding.get_outputs_as_ortvaluevector()
        return [values[index].numpy() for index in range(len(outputs))]

    return step
