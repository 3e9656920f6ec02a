"""The QNN session that is both checked and timed."""

import functools
import hashlib
import platform
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import onnxruntime as ort

from npubench.backends import native_log
from npubench.backends.backend import Runner
from npubench.backends.qnn import messages
from npubench.backends.qnn.chips import SNAPDRAGONS
from npubench.backends.qnn.options import CONTEXT_CACHE, SHARED_MEMORY
from npubench.backends.qnn.shared_memory import SharedBuffers, shared_like
from npubench.backends.sessions import RECORD_PLACEMENT, nodes_on_device, runner_of, settings_code
from npubench.errors import CellError
from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target
from npubench.store import atomic


@functools.cache
def plugin() -> tuple[list[Any], str]:
    """The plugin's devices and its NPU library. It is never unregistered: that can segfault."""
    try:
        import onnxruntime_qnn
    except ImportError as error:
        raise CellError("unavailable", _how_to_install()) from error
    from npubench.backends.qnn.shipped import devices

    with runtime.failing_as("unavailable", "{cause}."):
        return devices(), onnxruntime_qnn.get_qnn_htp_path()


def _how_to_install() -> str:
    absent, (libc, version) = "The onnxruntime-qnn plugin is not installed", platform.libc_ver()
    glibc = tuple(map(int, version.split(".")[:2])) if libc == "glibc" else None
    if glibc and glibc < (2, 34):
        return (
            f"{absent}. It needs glibc 2.34, and this system has {version}. Run npubench in a "
            "container with a newer Linux, or give the device `ssh` to such a machine."
        )
    if glibc == (2, 34) and platform.machine() == "x86_64":
        return (
            f"{absent}. Its wheel is marked for glibc 2.35, so pip refuses it here, but it runs on "
            "this system's 2.34. In npubench's environment, run `pip install uv` and then "
            "`uv pip install --python-platform x86_64-manylinux_2_35 onnxruntime-qnn`."
        )
    return f"{absent}. Run `pip install onnxruntime-qnn` (there is none for macOS)."


def compiler_version() -> str:
    """Of Qualcomm's libraries in the plugin, which has a version of its own."""
    from onnxruntime_qnn.build_and_package_info import qnn_version

    return str(qnn_version)


def library_bytes(target: Target) -> int:
    """The x64 package holds the emulator and the chip's library, and each process chooses anew."""
    path = Path(target.options.get("backend_path") or plugin()[1])
    return path.stat().st_size if path.exists() else 0


def is_on(target: Target, option: str) -> bool:
    return target.options.get(option) == "1"


def on_chip_bytes(target: Target) -> int | None:
    """The memory that the compiler plans for, if the chip is known."""
    chip = SNAPDRAGONS.get(target.chip or "")
    return int(target.options.get("vtcm_mb") or (chip.vtcm_mb if chip else 0)) * 2**20 or None


def _settings(target: Target) -> dict[str, str]:
    settings = {}
    # A real chip describes itself; only the compiler on another machine needs telling.
    if target.chip and not target.silicon:
        chip = SNAPDRAGONS[target.chip]
        settings = {"soc_model": str(chip.soc_model), "vtcm_mb": str(chip.vtcm_mb)}
    return {**settings, **target.without((CONTEXT_CACHE, SHARED_MEMORY)).options}


def open_session(
    target: Target,
    model: Path,
    extra: Mapping[str, str],
    log_level: int | None = None,
    entries: Mapping[str, str] | None = None,
) -> ort.InferenceSession:
    # This says how to install the plugin, which the import needs.
    plugin()
    from npubench.backends.qnn.shipped import add_npu, in_ascii

    options = runtime.session_options({RECORD_PLACEMENT: "1", **in_ascii(entries or {})})
    if not target.silicon:
        # Nothing is timed here, and the runtime's idle threads would take a core from the compiler.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if log_level is not None:
        options.log_severity_level = log_level
    add_npu(options, {**_settings(target), **extra})
    return runtime.open_session(model, options)


def writing_context(path: Path) -> dict[str, str]:
    """The session entries that have a compile saved, in one file."""
    entries = {"ep.context_enable": "1", "ep.context_embed_mode": "1"}
    return entries | {"ep.context_file_path": str(path)}


def context_file(target: Target, model: Path) -> Path:
    # The runtime silently accepts a cache for another chip, so the name hashes all that matters.
    compiled = sorted(_settings(target).items()), target.silicon, library_bytes(target), model.name
    identity = repr((compiled, machine.processor(), metadata.version("onnxruntime-qnn")))
    return model.with_name(f"ctx-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.onnx")


def _cached(target: Target, model: Path) -> Path:
    """The model as its check compiled it. If that file was deleted since, it is made again."""
    path = context_file(target, model)
    if not path.exists():
        # The runtime refuses to overwrite a context.
        with atomic.replacing(path) as partial:
            open_session(target, model, {}, entries=writing_context(partial))
    return path


def open_timed(
    target: Target, mode: str, model: Path, log_level: int | None = None
) -> ort.InferenceSession:
    # Set for the session: the run option that some docs name, `qnn.perf_mode`, is ignored.
    extra = {"htp_performance_mode": mode}
    if is_on(target, SHARED_MEMORY):
        extra[SHARED_MEMORY] = "1"
    source = _cached(target, model) if is_on(target, CONTEXT_CACHE) else model
    return open_session(target, source, extra, log_level)


def load(target: Target, mode: str, model: Path, feed: Feed) -> Runner:
    start = native_log.position()
    session = open_timed(target, mode, model)
    runner = replace(
        runner_of(session, feed, device_nodes=nodes_on_device(session)),
        library_bytes=library_bytes(target),
        confirm=lambda: messages.require_mode(mode, native_log.since(start)),
    )
    if is_on(target, SHARED_MEMORY):
        device = plugin()[0][0]
        return replace(
            runner,
            bind=lambda: SharedBuffers(session, device, feed).run,
            shared_like=functools.partial(shared_like, session, device),
        )
    return runner


def program(target: Target, mode: str) -> str:
    settings = _settings(replace(target, chip=None)) | {"htp_performance_mode": mode}
    for_emulator = _settings(replace(target, silicon=False, options={}))
    return (
        f"settings = {settings_code(settings)}\n"
        f"emulation = beside('npu').set_up(options, settings, {for_emulator!r})"
    )
