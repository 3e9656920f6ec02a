"""The CPU session that is both checked and timed."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.backends.cpu import modes
from npubench.backends.sessions import runner_of
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target


def open_session(
    target: Target,
    mode: str,
    model: Path,
    adjust: Callable[[ort.SessionOptions], None] = lambda _: None,
) -> ort.InferenceSession:
    def attempt(entries: dict[str, str]) -> ort.InferenceSession:
        options = runtime.session_options({**target.options, **entries})
        # The runtime ignores OMP_NUM_THREADS and Snakemake's --cores, so the count is always set.
        options.intra_op_num_threads = modes.resolve(mode)[0]
        options.inter_op_num_threads = 1
        adjust(options)
        return runtime.open_session(model, options, providers=[runtime.CPU_PROVIDER])

    try:
        return attempt({})
    except Exception as error:
        # x64quantprecision fails on a signed weight that two operators share. Without it the
        # model loads, and the accuracy check shows whether it saturated.
        if "replace the existing tensor" not in str(error):
            raise
        return attempt({"session.x64quantprecision": "0"})


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    threads = modes.enter(mode)
    return runner_of(open_session(target, mode, model), feed, threads=threads)


def program(target: Target, mode: str) -> str:
    threads, chosen = modes.resolve(mode)
    lines = [f"options.add_session_config_entry({k!r}, {v!r})" for k, v in target.options.items()]
    lines += [f"options.intra_op_num_threads = {threads}", "options.inter_op_num_threads = 1"]
    if chosen:
        lines += ["import psutil", f"psutil.Process().cpu_affinity({[c.number for c in chosen]})"]
    return "\n".join(lines)
