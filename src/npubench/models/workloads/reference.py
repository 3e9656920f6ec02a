"""A float model that gives the right answers for another, quantized or compiled, one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npubench.errors import CellError, InputError
from npubench.models.formats import Encodings
from npubench.models.graph import tidy
from npubench.models.graph.shapes import Tensor
from npubench.models.graph.view import Graph
from npubench.models.workloads import dimensions
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.load import load_draft, load_summary
from npubench.specs import WorkloadSpec
from npubench.store.records import Port

Declared = Sequence[int | str] | None


def matching_draft(spec: WorkloadSpec, file: Path, graph: Graph) -> Draft:
    """The reference at the model's sizes, with its inputs and outputs in the model's order."""
    whole = WorkloadSpec(name=file.name, file=file)
    cut = replace(whole, outputs=tuple(graph.outputs), pins=spec.pins, params=spec.params)
    try:
        summary = load_summary(cut, file)
    except InputError:
        # It has other names for its outputs, so they are paired in order.
        cut = replace(cut, outputs=())
        summary = load_summary(cut, file)
    live = [name for name in summary.signature if name not in (*summary.unused, *spec.pins)]
    inputs = _paired(file, "inputs", graph.inputs, live)
    shapes = {}
    for own, theirs in zip(graph.inputs, inputs, strict=True):
        tensor, declared = graph.tensor(own), summary.signature[theirs]
        shape = tensor.shape or ()
        shapes[theirs] = shape if _allows(declared, shape) else _channels_first(shape)
        if not _allows(declared, shapes[theirs]):
            sizes = "x".join(map(str, declared or ()))
            raise _unlike(file, f"its input '{theirs}' is {sizes}", f"the model's is {tensor}")
    draft = load_draft(replace(cut, shapes=shapes))
    body = draft.model.graph
    _paired(file, "outputs", graph.outputs, [value.name for value in body.output])
    tidy.keep(body.input, lambda value: value.name in inputs)
    body.input.sort(key=lambda value: inputs.index(value.name))
    # The model's sizes fix the reference's, so samples may be fitted only where they were open.
    return replace(draft, open_axes=dimensions.open_axes(summary.signature))


def ports(file: Path, graph: Graph, reference: Graph, encodings: Encodings) -> tuple[Port, ...]:
    """How each of the model's inputs and outputs stands for the reference's."""
    pairs = zip(
        (*graph.inputs, *graph.outputs), (*reference.inputs, *reference.outputs), strict=True
    )
    paired: list[Port] = []
    for name, other in pairs:
        own, theirs = graph.tensor(name), reference.tensor(other)
        port = Port(name=name, dtype=own.dtype)
        if "int" in own.dtype and "float" in theirs.dtype:
            if name not in encodings:
                raise CellError(
                    "unsupported",
                    f"'{name}' is {own.dtype} where {file.name} has floats, and the model doesn't "
                    "give its scale. Export the model with float inputs and outputs.",
                )
            port = replace(port, scale=encodings[name][0], zero_point=encodings[name][1])
        if own.shape is not None and theirs.shape is not None:
            # Where both layouts have one shape, an output is taken to follow the inputs.
            follows = name in graph.outputs and any(earlier.channels_last for earlier in paired)
            moved = follows or own.shape != theirs.shape
            if moved and _channels_first(own.shape) == theirs.shape:
                port = replace(port, channels_last=len(own.shape) > 2)
            elif _squeezed(own) != _squeezed(theirs):
                raise _unlike(file, f"its '{other}' is {theirs}", f"the model's is {own}")
        paired.append(port)
    return tuple(paired)


def _paired(file: Path, what: str, own: Sequence[str], theirs: Sequence[str]) -> Sequence[str]:
    """Their name for each of ours: the same one, or else the one in the same place."""
    if len(own) != len(theirs):
        has = f"it has the {what} {', '.join(theirs)}"
        raise _unlike(file, has, f"the model has {', '.join(own)}")
    return own if set(own) == set(theirs) else theirs


def _allows(declared: Declared, shape: tuple[int, ...]) -> bool:
    if declared is None:
        return True
    sizes = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(isinstance(d, str) or d == n for d, n in sizes)


def _channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[-1], *shape[1:-1]) if len(shape) > 2 else shape


def _squeezed(tensor: Tensor) -> list[int]:
    return [size for size in tensor.shape or () if size != 1]


def _unlike(file: Path, theirs: str, own: str) -> CellError:
    cure = "Give the model's float original."
    return CellError("failed", f"{file.name} can't be the reference: {theirs}, and {own}. {cure}")
