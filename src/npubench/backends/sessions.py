"""What the backends that use ONNX Runtime share."""

import functools

import onnxruntime as ort

from npubench.backends.backend import Runner
from npubench.models import runtime
from npubench.models.runtime import Feed

# The session entry without which `assigned` has nothing to tell.
RECORD_PLACEMENT = "session.record_ep_graph_assignment_info"


def assigned(session: ort.InferenceSession, *, on_cpu: bool) -> list[list[tuple[str, str]]]:
    """Each node's name and type. `get_providers()` lists a provider that was given nothing too."""
    return [
        [(node.name, node.op_type) for node in part.get_nodes()]
        for part in session.get_provider_graph_assignment_info()
        if (part.ep_name == runtime.CPU_PROVIDER) == on_cpu
    ]


def nodes_on_device(session: ort.InferenceSession) -> int:
    return sum(map(len, assigned(session, on_cpu=False)))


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
    )
