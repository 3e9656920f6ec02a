"""The CPU session that is both checked and timed."""

from pathlib import Path

import onnxruntime as ort

from npubench import machine, runtime
from npubench.backends.backend import Runner
from npubench.runtime import Feed
from npubench.specs import Target


def options_for(target: Target, mode: str) -> ort.SessionOptions:
    options = runtime.session_options(target.options)
    # The runtime ignores OMP_NUM_THREADS and Snakemake's --cores, so the count is always set.
    named = {"single": 1, "all": machine.usable_cores()}
    options.intra_op_num_threads = named.get(mode) or int(mode.removeprefix("threads_"))
    options.inter_op_num_threads = 1
    return options


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    options = options_for(target, mode)
    session = runtime.open_session(model, options, providers=[runtime.CPU_PROVIDER])
    return Runner(run=runtime.bound_run(session, feed), threads=options.intra_op_num_threads)
