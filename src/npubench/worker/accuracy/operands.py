"""Tell a kernel's fault from fp16's: round an operator's inputs, and compute it exactly.

If that alone spoils its result, no kernel could have been right.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from npubench.finding import Finding
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.worker.accuracy.inner_values import Probed
from npubench.worker.accuracy.snr import snr_db

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
# Rounding explains an error that is at most this much larger than its own.
_MARGIN_DB = 10.0


def find_cause(
    graph: Graph, path: Path, feed: Feed, node: onnx.NodeProto, seen_db: float
) -> Finding | None:
    """`graph` is the float model at `path`, and `seen_db` the SNR of the node on the device."""
    names = [name for name in dict.fromkeys(node.input) if graph.tensor(name).dtype == "float32"]
    if not names:
        return None
    copy = Probed(path)
    for name in names:
        copy.whole(name)
    operands = next(copy.on_cpu([feed]))
    compute = _from_operands(path, node, names, feed)
    exact = compute(operands)

    def spoils(change: Callable[[Array], Array]) -> bool:
        with np.errstate(over="ignore"):
            changed = [np.asarray(change(one), np.float32) for one in operands]
        return snr_db(compute(changed), exact) < max(seen_db, 0) + _MARGIN_DB

    sizes = np.concatenate([np.abs(one[np.isfinite(one)]) for one in operands])
    here = {"name": node.name, "op_type": node.op_type}
    if spoils(lambda one: np.where(np.abs(one) < SMALLEST, 0, one)):
        least = float(sizes[sizes > 0].min())
        return Finding.of("fp16_underflow.inputs", value=least, typical=float(sizes.max()), **here)
    if spoils(lambda one: one.astype(np.float16)) and (peak := float(sizes.max())) <= LARGEST:
        step = float(np.spacing(np.float16(peak)))
        return Finding.of("fp16_cancellation", value=peak, typical=step, **here)
    return None


def _from_operands(
    path: Path, node: onnx.NodeProto, names: list[str], feed: Feed
) -> Callable[[list[Array]], Array]:
    """The node's result, with these of its inputs given. The model still computes the others."""
    model, given = files.read_model(path), {name: f"npubench/given/{name}" for name in names}
    (twin := model.graph.node.add()).CopyFrom(node)
    twin.name = "npubench/twin"
    twin.input[:] = [given.get(name, name) for name in node.input]
    twin.output[:] = [name and f"npubench/twin/{name}" for name in node.output]
    for name in given.values():
        model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    (copy := Probed(path, model)).whole(twin.output[0])
    return lambda operands: next(
        copy.on_cpu([{**feed, **dict(zip(given.values(), operands, strict=True))}])
    )[0]
