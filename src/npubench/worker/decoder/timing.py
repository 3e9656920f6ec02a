"""Load a decoder so that one timed run is a whole prompt, or one generated token."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnxruntime as ort

from npubench.backends.backend import Call, Runner
from npubench.backends.catalog import BACKENDS
from npubench.config.scenarios import PREFILL
from npubench.models import runtime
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
    steps = ((_in_place if checked.model.fused else _plain)(r.session) for r in runners)
    loop = folders.generation(checked.spec, checked.workload_folder, checked.model, *steps)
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


def _plain(session: ort.InferenceSession) -> Step:
    return lambda feed: runtime.run_once(session, feed)


def _in_place(session: ort.InferenceSession) -> Step:
    """The cache is bound once, as both input and output, so that a step writes only what is new."""
    binding, small = session.io_binding(), list[str]()

    def step(feed: Feed) -> Sequence[Array]:
        # Anew, since a binding would hold on to the last logits and their shape.
        binding.bind_output("logits")
        if not small:
            for name, array in feed.items():
                if name.startswith("past_"):
                    shared = ort.OrtValue.ortvalue_from_numpy(array)
                    binding.bind_ortvalue_input(name, shared)
                    binding.bind_ortvalue_output(name.replace("past_", "new_"), shared)
                else:
                    small.append(name)
        for name in small:
            binding.bind_cpu_input(name, feed[name])
        session.run_with_iobinding(binding)
        return [binding.get_outputs_as_ortvaluevector()[0].numpy()]

    return step
