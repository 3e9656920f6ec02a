"""Plan models that run once on fixed inputs: generated workloads, and a user's own files."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.analysis.words import listing
from npubench.config.schema import points
from npubench.errors import CellError, InputError
from npubench.hardware.machine import version
from npubench.models import formats
from npubench.models.rewrites import catalog
from npubench.models.workloads.catalog import WORKLOADS, is_operator
from npubench.paths import names_function
from npubench.planning import generators, input_sizes, sources
from npubench.planning.contents import Contents, Files
from npubench.planning.cost import Size
from npubench.planning.model_settings import open_dimensions, parse_pins, validate_settings
from npubench.planning.sources import Source
from npubench.planning.sweeps import Axes, Expanded
from npubench.planning.user_function import FileNames, read_transform
from npubench.specs import UserFunction, Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure

# Quantizing holds a few copies of a model's weights, and a check a few of its largest tensor.
_COPIES = 5


def expand(
    sweeps: Sequence[Axes], files: Files, functions: FileNames, tflite: bool
) -> Iterator[tuple[Axes, Expanded]]:
    """`tflite` says whether any device takes such files."""
    models = [list(_models(axes, tflite=tflite)) for axes in sweeps]
    names = sources.short_names([source for own in models for source in own])
    for axes, own in zip(sweeps, models, strict=True):
        sweep = axes.sweep
        inputs, calibration = (axes.files(key, ".npz", ".npy") for key in ("inputs", "calibration"))
        data = [[files.contents(file).digest for file in side] for side in (inputs, calibration)]
        reference, reference_digest = _reference(axes, files) if own else (None, "")
        with axes.at("rewrites"):
            texts = sweep.rewrites or [catalog.NONE]
            rewrites = dict.fromkeys(_rewrites(t, axes.document.file, functions) for t in texts)
        for workload in (
            _from_files(axes, own, names, files, inputs) if own else _generated(axes, functions)
        ):
            spec = replace(workload.spec, inputs=inputs, calibration=calibration, seed=sweep.seed)
            spec = replace(spec, holds_out=sweep.split is not None, reference=reference)
            # So far the digest is of the graph alone.
            digest = keys.workload_digest(spec.digest, spec, *data)
            for chosen, own_rewrites in rewrites:
                rewritten = replace(spec, digest=digest, rewrites=chosen, own_rewrites=own_rewrites)
                yield axes, replace(workload, spec=rewritten, reference_digest=reference_digest)


def with_keys(spec: WorkloadSpec, files: Files) -> Expanded:
    """As `expand` would give it, after a change to its sizes or cuts. Raises InputError."""
    if spec.file is None:
        return Expanded(spec)
    contents = files.contents(spec.file, spec)
    sides = (spec.inputs, spec.calibration)
    data = [[files.contents(file).digest for file in side] for side in sides]
    digest = keys.workload_digest(_graph_digest(spec.file, contents, spec.params), spec, *data)
    reference = spec.reference and files.contents(spec.reference, WorkloadSpec(name="")).digest
    return Expanded(replace(spec, digest=digest), contents.failure, reference or "")


def size(spec: WorkloadSpec) -> Size:
    if spec.generator or is_operator(spec):
        # Planning runs none of a user's code, and none of onnx's tests.
        return Size()
    # Imported here, so that a run doesn't wait for onnx to load.
    from npubench.models.graph import memory
    from npubench.models.graph.macs import total_macs
    from npubench.models.graph.view import Graph
    from npubench.models.workloads.load import load_draft

    try:
        graph = Graph(load_draft(spec).model)
    except (CellError, InputError):
        return Size()
    weights = memory.known_sum(t.nbytes for t in memory.by_role(graph)["constants"]) or 0
    edges = max((memory.least_bytes(graph) or 0) - weights, 0)
    return Size(total_macs(graph) or 0, weights, edges, memory.shortage(graph))


def memory_bytes(spec: WorkloadSpec, files: Mapping[str, Contents]) -> int:
    if spec.file:
        return _COPIES * sum(stamp[0] for stamp in files[str(spec.file)].stamps.values())
    return 0 if spec.generator else _COPIES * 4 * WORKLOADS[spec.name].extent(spec.params)[0]


def _models(axes: Axes, *, tflite: bool) -> Iterator[Source]:
    with axes.at("model"):
        for text in axes.sweep.model or ():
            yield from sources.find_models(text, axes.document.file, tflite=tflite)


def _rewrites(
    text: str, beside: Path | None, functions: FileNames
) -> tuple[tuple[str, ...], tuple[UserFunction, ...]]:
    """The names of all in the order in which they are applied, and the user's own."""
    words = text.split("+")
    own = [read_transform(w, beside, functions, "model") for w in words if names_function(w)]
    ours = catalog.parse("+".join(w for w in words if not names_function(w)) or catalog.NONE)
    return (*(function.title for function in own), *ours), tuple(own)


def _reference(axes: Axes, files: Files) -> tuple[Path | None, str]:
    if (pattern := axes.sweep.reference) is None:
        return None, ""
    with axes.at("reference"):
        path = sources.only(sources.find_models(pattern, axes.document.file), pattern).path
        if not formats.of_file(path).editable:
            raise InputError(f"the reference must be an ONNX model, and {path.name} is not.")
        contents = files.contents(path, WorkloadSpec(name=path.name))
        if contents.failure:
            raise InputError(contents.failure.reason)
    return path, contents.digest


def _generated(axes: Axes, functions: FileNames) -> Iterator[Expanded]:
    message = "is for a `model`. A generated workload takes only `params`."
    for_files = ("shapes", "types", "outputs", "pin", "bound", "after", "reference")
    axes.refuse(dict.fromkeys(for_files, message))
    with axes.at("workload"):
        named = [
            generators.find(t, axes.document.file, functions) for t in axes.sweep.workload or ()
        ]
    known = dict.fromkeys(name for generator in named for name in generator.parameters)
    for generator in named:
        for point in axes.points(known, generator.parameters, generator.parse):
            with axes.at("params"):
                workloads = list(generator.workloads(point))
            yield from workloads


def _from_files(
    axes: Axes,
    models: list[Source],
    names: Mapping[Path, str],
    files: Files,
    inputs: Sequence[Path],
) -> Iterator[Expanded]:
    sweep = axes.sweep
    with axes.at("pin"):
        pins = parse_pins(sweep.pin)
    if sweep.reference:
        message = "can't be used with `reference`, since the uncut model gives the right answers."
        axes.refuse(dict.fromkeys(("bound", "after"), message))
    with axes.at("bound"):
        for bound in sweep.bound.values():
            generators.limit_size(math.prod(bound))
    cut = WorkloadSpec(
        name="",
        outputs=tuple(dict.fromkeys(sweep.outputs or ())),
        pins=pins,
        bounds={name: tuple(shape) for name, shape in sweep.bound.items()},
        after=tuple(dict.fromkeys(sweep.after or ())),
    )
    with axes.at():
        read = {source: files.contents(source.path, cut) for source in models}
    signatures = {source.path: None if c.failure else c.signature for source, c in read.items()}
    asked, types = validate_settings(signatures, sweep, axes.document, axes.key)
    for source, contents in read.items():
        failure, signature = contents.failure, contents.signature
        needed = open_dimensions(signature, [*sweep.shapes, *contents.unused], asked)
        left = [dim for dim in needed if dim not in asked]
        taken = input_sizes.read(inputs, signature) if left else {}
        sizes = asked | {dim: [taken[dim]] for dim in left if dim in taken}
        left = [dim for dim in left if dim not in taken]
        if problem := _left_open(axes, names[source.path], contents, left):
            if source.direct:
                raise axes.document.error((*axes.key, "params"), problem)
            failure = Failure("failed", problem)
        spec = replace(
            cut if formats.of_file(source.path).editable else WorkloadSpec(name=""),
            name=names[source.path],
            file=source.path,
            revision=source.revision,
            shapes={
                name: tuple(shape) for name, shape in sweep.shapes.items() if name in signature
            },
            types={name: dtype for name, dtype in types.items() if name in signature},
            pins={name: values for name, values in pins.items() if name in signature},
        )
        dimensions = open_dimensions(signature, sweep.shapes, sizes)
        for point in points({dim: sizes[dim] for dim in sizes if dim in dimensions}):
            with axes.at("params"):
                for name, declared in signature.items():
                    given = [point.get(str(dim), dim) for dim in declared or ()]
                    shape: Sequence[Value] = sweep.shapes.get(name) or given
                    generators.limit_size(math.prod(dim for dim in shape if isinstance(dim, int)))
            sized = replace(spec, params=point, digest=_graph_digest(source.path, contents, point))
            yield Expanded(sized, failure)


def _graph_digest(file: Path, contents: Contents, point: Mapping[str, Value]) -> str:
    versions = map(version, formats.of_file(file).reference_packages)
    return keys.graph_digest(contents.digest, point, *versions)


def _left_open(axes: Axes, model: str, contents: Contents, left: Sequence[str]) -> str | None:
    sweep, signature = axes.sweep, contents.signature
    settled = [*sweep.shapes, *contents.unused]
    for name in signature:
        if signature[name] is None and name not in settled:
            return (
                f"{model} gives no shape for its input '{name}'. "
                f"Give one under `shapes`, or with --shape {name}=1x3x224x224."
            )
    if not left:
        return None
    noun = "dimensions" if len(left) > 1 else "dimension"
    shapes = [
        f"'{name}' is [{', '.join(map(str, dims))}]"
        for name, dims in signature.items()
        if dims and set(left) & set(open_dimensions({name: dims}))
    ]
    return (
        f"{model} leaves the {noun} {', '.join(map(repr, left))} open: {listing(shapes, 3)}. "
        f"Give a size under `params`, or with {' '.join(f'--dim {d}=N' for d in left)}. "
        "A batch is usually 1, and if the model fails on a size, npubench looks for one that works."
        f"{'' if sweep.inputs else ' Test inputs (--inputs) can give the sizes too.'}"
    )
