"""Find the value that fp16 can't hold."""

import math
from pathlib import Path

from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.store.records import Cause, ErrorStep
from npubench.worker import tensors
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.jobs import float_model

LARGEST_HALF = 65504.0
# A mask lowers a logit by at least this much.
_LEAST_MASK = 1000


def is_masked(low: float, high: float) -> bool:
    """Whether a tensor with these extremes holds a mask's constant beside ordinary values."""
    return low <= -_LEAST_MASK and high < -low / 16


def find_overflow(workload_folder: Path, sample: int, origin: ErrorStep | None) -> Cause | None:
    """The first overflow in the float model that can explain an error which grows at `origin`."""
    path = float_model(workload_folder)
    graph = Graph(files.read_model(path))
    last = next((node for node in graph.nodes if origin and node.name == origin.name), None)
    computed = (name for node in graph.nodes if node.op_type != "Constant" for name in node.output)
    names = [n for n in (*graph.inputs, *computed) if "float" in graph.tensor(n).dtype]
    copy = Probed(path)
    for name in names:
        copy.extremes(name)
    feed = dict(zip(graph.inputs, tensors.load(workload_folder, "inputs", sample), strict=True))
    values = [float(value) for value in next(copy.on_cpu([feed]))]
    # An empty tensor's least value is above its greatest.
    ranges = {n: r for n, *r in zip(names, values[::2], values[1::2], strict=True) if r[0] <= r[1]}
    beyond = [name for name, (low, high) in ranges.items() if max(-low, high) > LARGEST_HALF]
    earlier = graph.ancestors(last.output[0]) if last else graph.nodes
    before = {*graph.inputs, *(name for node in earlier for name in node.output)}
    # A mask that overflows still masks, so it is blamed only where the error grows at once.
    at_mask = last is None or last.op_type == "Softmax" or last.output[0] in beyond
    suspects = [name for name in beyond if not is_masked(*ranges[name])]
    for name in (name for name in (*suspects, *(beyond if at_mask else ())) if name in before):
        value, node = max(ranges[name], key=abs), graph.producer.get(name)
        writers = (graph.producer.get(other) for other in suspects)
        alike = sum(bool(node and other and other.op_type == node.op_type) for other in writers)
        return Cause(
            kind="fp16_overflow" if name in suspects else "mask_constant",
            name=node.name if node else "",
            op_type=node.op_type if node else "",
            tensor=name,
            value=value if math.isfinite(value) else None,
            limit=LARGEST_HALF,
            count=max(alike, 1),
        )
    return None
