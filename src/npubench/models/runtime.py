"""ONNX Runtime without its silent defaults."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from npubench import privacy
from npubench.errors import CellError, FailedStatus

Array = NDArray[Any]
Feed = Mapping[str, Array]
# Each call reads them anew, since they may not all fit in memory.
Samples = Callable[[], Iterator[Feed]]

CPU_PROVIDER = "CPUExecutionProvider"
_ERRORS_ONLY = 3


def session_options(entries: Mapping[str, str] | None = None) -> ort.SessionOptions:
    options = ort.SessionOptions()
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, value)
    return options


def open_session(model: Path, options: ort.SessionOptions, **more: Any) -> ort.InferenceSession:
    # By default a failure on the device is answered by running again on the CPU, without a word.
    return ort.InferenceSession(str(model), options, enable_fallback=0, **more)


def literal_options(entries: Mapping[str, str] | None = None) -> ort.SessionOptions:
    """Options that run the graph as written, with no fusion and no other rewrite."""
    options = session_options(entries)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    # It is never timed, and its idle threads would take a core from the job beside it.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = _ERRORS_ONLY
    return options


def open_literal(model: Path) -> ort.InferenceSession:
    return open_session(model, literal_options(), providers=[CPU_PROVIDER])


def open_dequantized(model: Path) -> ort.InferenceSession:
    """As `open_literal` for a Q/DQ model, but its weights are dequantized once and not in each run.

    That makes a run several times faster. Each Q and DQ of an activation still rounds.
    """
    keeps = ("session.disable_quant_qdq", "session.disable_double_qdq_remover")
    options = literal_options(dict.fromkeys(keeps, "1"))
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    return open_session(model, options, providers=[CPU_PROVIDER])


def save_optimized(options: ort.SessionOptions, path: Path) -> None:
    """Have a session write the graph that it will really run."""
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{path.name}.data"
    )


def fold_constants(source: Path, target: Path, disabled: Sequence[str] = ()) -> None:
    """Write the graph after the rewrites that the runtime makes for every provider."""
    options = session_options({"session.disable_prepacking": "1"})
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    save_optimized(options, target)
    open_session(source, options, providers=[CPU_PROVIDER], disabled_optimizers=list(disabled))


def bound_run(session: ort.InferenceSession, feed: Feed) -> Callable[[], object]:
    """One inference on buffers that stay in place, so that the runtime allocates none per run.

    The first run makes the output buffers, and the binding hands them to every later one. They are
    in ordinary memory, which an accelerator's driver may still copy in and out.
    """
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)
    return functools.partial(session.run_with_iobinding, binding)


def run_once(session: ort.InferenceSession, feed: Feed) -> list[Array]:
    return [np.asarray(output) for output in session.run(None, dict(feed))]


@contextlib.contextmanager
def failing_as(status: FailedStatus, reason: str) -> Iterator[None]:
    """Turn a library's exception into a CellError. Its message replaces `{cause}` in `reason`."""
    try:
        yield
    except (CellError, MemoryError, OSError):
        raise
    except Exception as error:
        raise CellError(status, reason.replace("{cause}", plain_message(error))) from error


def plain_message(error: BaseException | str) -> str:
    """A runtime's message on one line, without its codes, C++ signatures and folders."""
    text = " ".join(str(error).split())
    for noise in (
        r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"Load model from .*? failed: ?",
        r"\S+\.(?:cc|h):\d+ .*?onnxruntime::\S+?\(.*?\)(?: const)? ",
    ):
        text = re.sub(noise, "", text)
    return privacy.redact_files(text)[:400].rstrip(". ") or type(error).__name__
