"""The tensors of a graph by role, and the memory that a run needs."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator

import psutil

from npubench.errors import CellError
from npubench.models.graph import shapes
from npubench.models.graph.files import all_graphs
from npubench.models.graph.shapes import Tensor
from npubench.models.graph.view import Graph, reads

_ALLOCATION_FAILED = re.compile(r"(?i)(failed to|cannot) allocate memory|bad[_ ]alloc")
_CURE = "Use smaller dimensions, split the model, or run it on a machine with more memory."


def by_role(graph: Graph) -> dict[str, list[Tensor]]:
    edge = set(graph.outputs)
    return {
        "constants": _constants(graph),
        "inputs": [graph.tensor(name) for name in graph.inputs],
        "outputs": [graph.tensor(name) for name in graph.outputs],
        "temporaries": [
            graph.tensor(name)
            for _, written in _steps(graph)
            for name in written
            if name not in edge
        ],
    }


def least_bytes(graph: Graph) -> int | None:
    """The bytes that a run must move through main memory, even with an unlimited cache."""
    roles = by_role(graph)
    return known_sum(t.nbytes for role in ("constants", "inputs", "outputs") for t in roles[role])


def peak_bytes(graph: Graph) -> int | None:
    """Constants, inputs and outputs, plus the most that is alive at once in the graph's order."""
    fixed = least_bytes(graph)
    steps = _steps(graph)
    last_use = {name: index for index, (read, _) in enumerate(steps) for name in read}
    edge = set(graph.outputs)
    change = [0] * (len(steps) + 1)
    for index, (_, written) in enumerate(steps):
        for name in (name for name in written if name not in edge):
            if (size := graph.tensor(name).nbytes) is None:
                return None
            change[index] += size
            change[last_use.get(name, index) + 1] -= size
    return None if fixed is None else fixed + max(itertools.accumulate(change))


def shortage(graph: Graph) -> str | None:
    """Why this machine's memory can't hold a run, with the cure. None if it may."""
    # The largest tensor counts too: the peak may be unknown, and it leaves out folded constants.
    needed = max(peak_bytes(graph) or 0, _largest(graph)[0])
    if needed <= psutil.virtual_memory().total:
        return None
    return _advice(graph, f"The model needs about {_gigabytes(needed)} of memory")


@contextlib.contextmanager
def explaining_shortage(graph: Graph) -> Iterator[None]:
    """Where a failed allocation caused the block's exception, raise that cause in its place."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, MemoryError) or _ALLOCATION_FAILED.search(str(cause)):
                reason = _advice(graph, "The model ran out of memory", _failed_request(cause))
                raise CellError("failed", reason, transient=True) from error
            cause = cause.__cause__
        raise


def _advice(graph: Graph, problem: str, culprit: str = "") -> str:
    available = _gigabytes(psutil.virtual_memory().total)
    culprit = culprit or _largest(graph)[1]
    return f"{problem}, and this machine has {available}. {culprit} {_CURE}"


def _failed_request(error: BaseException) -> str:
    """A size that depends on the data is not in the graph, but ONNX Runtime names its operator."""
    nodes = re.findall(r"while running (\w+) node\. Name:'(.*?)' Status", str(error))
    return "The allocation failed in {} '{}'.".format(*nodes[-1]) if nodes else ""


def _largest(graph: Graph) -> tuple[int, str]:
    """The bytes of the largest tensor whose shape is known, and a sentence about it."""
    origins = {name: f"the input '{name}'" for name in graph.inputs}
    origins |= {name: f"the output of {n.op_type} '{n.name}'" for name, n in graph.producer.items()}
    name = max(origins, key=lambda name: graph.tensor(name).nbytes or 0, default="")
    tensor = graph.tensor(name)
    if not tensor.nbytes:
        return 0, "The sizes of its tensors are not known."
    size = f"{tensor} of {tensor.dtype}, {_gigabytes(tensor.nbytes)}"
    return tensor.nbytes, f"Its largest tensor is {origins[name]}: {size}."


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count:,} bytes"


def _steps(graph: Graph) -> list[tuple[list[str], list[str]]]:
    """What each operator reads and writes, with Q/DQ pairs folded away."""
    return [
        (
            [graph.source(name) for name in reads(node)],
            [graph.result(name) for name in node.output if name],
        )
        for node in graph.operators
    ]


def _constants(graph: Graph) -> list[Tensor]:
    constants = []
    for body in all_graphs(graph.model.graph):
        constants += [shapes.stored(tensor) for tensor in body.initializer]
        for node in (node for node in body.node if node.op_type == "Constant"):
            value = node.attribute[0]
            constants.append(
                shapes.stored(value.t) if value.HasField("t") else graph.tensor(node.output[0])
            )
    return constants


def known_sum(values: Iterable[int | None]) -> int | None:
    known = list(values)
    return None if None in known else sum(filter(None, known))
