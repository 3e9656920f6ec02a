"""Cut a user's model down to what they deploy: some inputs pinned, and only a part kept."""

import difflib
from collections.abc import Collection, Mapping, Sequence, Set
from decimal import Decimal

import numpy as np
import onnx

from npubench.config import limits
from npubench.errors import InputError, unknown
from npubench.models.graph import branches, flow, tidy
from npubench.models.graph.builder import Builder, value_info
from npubench.models.graph.shapes import Tensor, declared
from npubench.models.graph.view import MEASURES, Graph, live_inputs, reads
from npubench.models.runtime import Array
from npubench.models.workloads.arrays import as_type

# It is written into the model's file, which protobuf limits to 2 GiB in all.
_MOST_PINNED_BYTES = 2**30


def apply(
    model: onnx.ModelProto, outputs: Sequence[str], pins: Mapping[str, Sequence[str]]
) -> None:
    """Raises InputError. An input whose shape is still open is not pinned."""
    for value in live_inputs(model):
        if value.name in pins and (tensor := declared(value)).shape is not None:
            constant = _constant(value.name, pins[value.name], tensor)
            Builder(model.graph).constant(value.name, constant)
            model.graph.input.remove(value)
    branches.fold_conditions(model)
    if outputs:
        _set_outputs(model, outputs)
    if outputs or pins:
        tidy.drop_unused(model)


def require_inner(model: onnx.ModelProto, names: Collection[str]) -> None:
    """Raise InputError for a name that no node computes."""
    computed = Graph(model).producer if names else {}
    for name in (name for name in names if name not in computed):
        near = difflib.get_close_matches(name, computed, n=1)
        hint = f" Did you mean '{near[0]}'?" if near else ""
        raise InputError(f"'{name}' is no tensor that the model computes and uses.{hint}")


def keep_after(graph: Graph, names: Sequence[str]) -> None:
    """Keep what is computed from these tensors. They become inputs, as does all else that it reads.

    Raises InputError.
    """
    body = graph.model.graph
    earlier = {result for name in names for node in graph.ancestors(name) for result in node.output}
    kept = flow.downstream(graph, names) - earlier
    if kept.isdisjoint(graph.outputs):
        raise InputError(f"no output is computed from {', '.join(names)}, so nothing comes after.")
    inputs = {n: graph.tensor(n) for n in crossing(graph, kept) if n not in graph.inputs}
    for name in (name for name, tensor in inputs.items() if tensor.shape is None):
        raise InputError(
            f"the part after the cut reads '{name}', whose shape is not known before a run. "
            "Give it one with --bound, or bound the tensor that its size comes from."
        )
    # A known shape would otherwise keep the tensor that it is taken from.
    measures = (node for node in graph.nodes if node.op_type in MEASURES)
    early = (node.output[0] for node in measures if node.input[0] not in kept)
    sizes = {name: graph.value(name) for name in early if name in graph.constants}
    staying = (kept | graph.constants) - sizes.keys()
    tidy.keep(body.node, lambda node: not staying.isdisjoint(node.output))
    tidy.keep(body.output, lambda value: value.name in kept)
    builder = Builder(body)
    for name, tensor in inputs.items():
        builder.input(name, tensor.shape, tensor.dtype)
    for name, values in sizes.items():
        builder.constant(name, values)
    tidy.forget_shapes(body, {*inputs, *sizes})


def crossing(graph: Graph, later: Set[str]) -> list[str]:
    """What the nodes that compute `later` read from the rest of the graph, but for constants."""
    live = (node for node in graph.nodes if graph.constants.isdisjoint(node.output))
    read = (name for node in live if not later.isdisjoint(node.output) for name in reads(node))
    return [n for n in dict.fromkeys(read) if n not in later and n not in graph.constants]


def _constant(name: str, texts: Sequence[str], tensor: Tensor) -> Array:
    if len(texts) not in (1, tensor.elements):
        raise InputError(
            f"'{name}' is {tensor}, so pin it to one value or to {tensor.elements}, "
            f"not {len(texts)}."
        )
    what = f"the pinned input '{name}' has {{}} bytes"
    limits.require(tensor.nbytes or 0, _MOST_PINNED_BYTES, what, "Use smaller sizes.")
    if (values := _values(texts, tensor.dtype)) is None:
        raise InputError(f"'{name}' is {tensor.dtype}, which can't hold {', '.join(texts)}.")
    shape = tensor.shape or ()
    return np.full(shape, values[0]) if len(texts) == 1 else values.reshape(shape)


def _values(texts: Sequence[str], dtype: str) -> Array | None:
    """None if the type can't hold them."""
    if np.dtype(dtype).kind not in "iu":
        return as_type(np.array([float(text) for text in texts]), dtype)
    # Not through floats, which round whole numbers above 2**53.
    numbers, held = [Decimal(text) for text in texts], np.iinfo(dtype)
    if all(held.min <= number <= held.max and number == int(number) for number in numbers):
        return np.array([int(number) for number in numbers], dtype)
    return None


def _set_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    graph = Graph(model)
    own = {value.name: value for value in model.graph.output}
    values = []
    for name in names:
        if name in own:
            values.append(own[name])
        elif name not in graph.producer:
            raise InputError(
                f"{unknown('output', name, own)} A tensor inside the graph may be named too."
            )
        elif (dtype := graph.tensor(name).dtype) == "?":
            raise InputError(f"the type of '{name}' can't be inferred, so it can't be an output.")
        else:
            values.append(value_info(name, None, dtype))
    del model.graph.output[:]
    model.graph.output.extend(values)
    tidy.forget_shapes(model.graph, names)
