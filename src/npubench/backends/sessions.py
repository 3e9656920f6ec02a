"""What the backends that use ONNX Runtime share."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.models import runtime
from npubench.models.runtime import Feed

# The session entry without which `assigned` has nothing to tell.
RECORD_PLACEMENT = "session.record_ep_graph_assignment_info"
VERBOSE, INFO, WARNING = 0, 1, 2


def partitions(session: ort.InferenceSession, *, on_cpu: bool) -> list[Any]:
    """`get_providers()` can't tell this: it also lists a provider that was given nothing."""
    parts = session.get_provider_graph_assignment_info()
    return [part for part in parts if (part.ep_name == runtime.CPU_PROVIDER) == on_cpu]


def assigned(session: ort.InferenceSession, *, on_cpu: bool) -> list[tuple[str, str]]:
    """The name and type of each node on the CPU, or of each on the device."""
    parts = partitions(session, on_cpu=on_cpu)
    return [(node.name, node.op_type) for part in parts for node in part.get_nodes()]


def nodes_on_device(session: ort.InferenceSession) -> int:
    return len(assigned(session, on_cpu=False))


def enable_trace(options: ort.SessionOptions, folder: Path) -> None:
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")


@contextlib.contextmanager
def logging_at(severity: int) -> Iterator[None]:
    """Some providers write to the runtime's default logger, and not to the session's."""
    ort.set_default_logger_severity(severity)
    try:
        yield
    finally:
        ort.set_default_logger_severity(WARNING)


def runner_of(
    session: ort.InferenceSession, feed: Feed, *, threads: int | None = None, device_nodes: int = 0
) -> Runner:
    def copying() -> object:
        # The runtime reads an array in place, so the copy that a caller would make is ours.
        return session.run(None, {name: array.copy() for name, array in feed.items()})

    return Runner(
        bind=functools.partial(runtime.bound_run, session, feed),
        copying=copying,
        threads=threads,
        device_nodes=device_nodes,
        session=session,
    )


def value_code(value: str) -> str:
    """An option's value for a winner's program, which looks for any file in its own folder."""
    path = PureWindowsPath(value)
    return f"str(HERE / {path.name!r})" if path.root else repr(value)


def settings_code(settings: Mapping[str, str]) -> str:
    lines = "".join(f"    {name!r}: {value_code(value)},\n" for name, value in settings.items())
    return f"{{\n{lines}}}" if lines else "{}"


def entries_code(entries: Mapping[str, str]) -> list[str]:
    return [
        f"options.add_session_config_entry({name!r}, {value_code(value)})"
        for name, value in entries.items()
    ]
