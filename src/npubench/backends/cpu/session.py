"""The CPU session that is both checked and timed."""

from collections.abc import Callable
from pathlib import Path

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.backends.cpu import modes
from npubench.backends.sessions import entries_code, runner_of
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target

_ALL_CORES = """\
# With 0 the runtime takes every physical core, even those that this process may not use.
usable = len(os.sched_getaffinity(0)) if sys.platform == 'linux' else os.cpu_count()
options.intra_op_num_threads = 0 if usable == os.cpu_count() else usable"""
_PIN = """\
cores = {cores}
if max(cores) >= (os.cpu_count() or 0):
    warn(f'This machine lacks some of the cores {{cores}}, so the process is not pinned.')
elif sys.platform == 'linux':
    os.sched_setaffinity(0, cores)
elif sys.platform == 'win32':
    import ctypes
    mask = ctypes.c_size_t(sum(1 << core for core in cores))
    ctypes.windll.kernel32.SetProcessAffinityMask(ctypes.c_void_p(-1), mask)"""
_EMULATED_PYTHON = """\
if 'AMD64' in sys.version and 'ARMv' in os.environ.get('PROCESSOR_IDENTIFIER', ''):
    emulation = 'This x64 Python is emulated on an ARM64 processor.'"""


def open_session(
    target: Target,
    mode: str,
    model: Path,
    adjust: Callable[[ort.SessionOptions], None] = lambda _: None,
) -> ort.InferenceSession:
    options = runtime.session_options(target.options)
    # The runtime ignores OMP_NUM_THREADS and Snakemake's --cores, so the count is always set.
    options.intra_op_num_threads = modes.resolve(mode)[0]
    options.inter_op_num_threads = 1
    adjust(options)
    return runtime.open_session(model, options, providers=[runtime.CPU_PROVIDER])


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    threads = modes.enter(mode)
    return runner_of(open_session(target, mode, model), feed, threads=threads)


def program(target: Target, mode: str) -> str:
    threads, chosen = modes.resolve(mode)
    lines = entries_code(target.options)
    lines.append(_ALL_CORES if mode == "all" else f"options.intra_op_num_threads = {threads}")
    lines.append("options.inter_op_num_threads = 1")
    if chosen:
        lines.append(_PIN.format(cores=[core.number for core in chosen]))
    return "\n".join([*lines, _EMULATED_PYTHON])
