"""The plugin's `Quirks`, for the backends that drive it like any other provider."""

from collections.abc import Mapping
from pathlib import Path

from npubench.backends import native_log
from npubench.backends.backend import Call
from npubench.backends.qnn import messages, op_trace

PREPARE = "beside('npu').prefer_folder_of(settings.get('backend_path', plugin.get_library_path()))"
trace_settings, refusals = op_trace.settings, op_trace.refusals


def prepare(settings: Mapping[str, str], library: str) -> None:
    # Imported here, because it needs the plugin's package.
    from npubench.backends.qnn.shipped import prefer_folder_of

    prefer_folder_of(settings.get("backend_path", library))


def watch(settings: Mapping[str, str]) -> Call | None:
    if not (mode := settings.get("htp_performance_mode")):
        return None
    start = native_log.position()
    return lambda: messages.require_mode(mode, native_log.since(start))


def program_files() -> dict[str, bytes]:
    return {"npu.py": Path(__file__).with_name("shipped.py").read_bytes()}
