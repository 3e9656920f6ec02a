"""Tell a kernel's fault from fp16's: round an operator's inputs, and compute it exactly.

If that alone spoils its result, no kernel could have been right.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from npubench.finding import Finding
from npubench.models.graph import files
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import named
from npubench.models.runtime import Array, Feed
from npubench.worker.accuracy.inner_values import FloatRun, Probed
from npubench.worker.accuracy.snr import snr_db

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
# Rounding explains an error that is at most this much larger than its own.
_MARGIN_DB = 10.0


def find_cause(run: FloatRun, node: onnx.NodeProto, seen_db: float) -> Finding | None:
    """`seen_db` is the SNR of the node on the device."""
    path, graph, feed = run
    names = [name for name in dict.fromkeys(node.input) if graph.tensor(name).dtype == "float32"]
    if not names:
        return None
    copy = Probed(path)
    for name in names:
        copy.whole(name)
    operands = next(copy.on_cpu([feed]))
    compute = _from_operands(path, node, names, feed)
    exact = compute(operands)

    def spoils(change: Callable[[Array], Array], *, result_too: bool = False) -> bool:
        with np.errstate(over="ignore"):
            changed = [np.asarray(change(values), np.float32) for values in operands]
            result = change(compute(changed)) if result_too else compute(changed)
        return snr_db(result, exact) < max(seen_db, 0) + _MARGIN_DB

    sizes = np.concatenate([np.abs(values[np.isfinite(values)]) for values in operands])
    here = named(node)
    if spoils(lambda values: np.where(np.abs(values) < SMALLEST, 0, values)):
        least = float(sizes[sizes > 0].min())
        lost = Finding.of("fp16_underflow.inputs", value=least, typical=float(sizes.max()), **here)
        return lost.having(edge=node.input[0] in graph.inputs)
    is_spoiled = spoils(lambda values: values.astype(np.float16), result_too=True)
    if is_spoiled and (peak := float(sizes.max())) <= LARGEST:
        step = float(np.spacing(np.float16(peak)))
        return Finding.of("fp16_cancellation", value=peak, typical=step, **here)
    return None


def _from_operands(
    path: Path, node: onnx.NodeProto, names: list[str], feed: Feed
) -> Callable[[list[Array]], Array]:
    """The node's result, with these of its inputs given. The model still computes the others."""
    model = files.read_model(path)
    builder = Builder(model.graph, "npubench/")
    given = {name: builder.input(f"npubench/given/{name}", None) for name in names}
    inputs = [given.get(name, name) for name in node.input]
    outputs = [name and f"npubench/twin/{name}" for name in node.output]
    twin = builder.op(node.op_type, *inputs, outputs=outputs, domain=node.domain)
    model.graph.node[-1].attribute.extend(node.attribute)
    (copy := Probed(path, model)).whole(twin)
    return lambda operands: next(
        copy.on_cpu([{**feed, **dict(zip(given.values(), operands, strict=True))}])
    )[0]
