"""Plan models that run once on fixed inputs: generated workloads, and a user's own files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.errors import CellError, InputError
from npubench.models import formats
from npubench.models.rewrites import catalog
from npubench.models.workloads.catalog import WORKLOADS, is_operator
from npubench.paths import names_function
from npubench.planning import generators, model_files, sources, sweep_files
from npubench.planning.contents import Contents, Files
from npubench.planning.cost import Size
from npubench.planning.sweeps import Axes, Expanded
from npubench.planning.user_function import FileNames, read_transform
from npubench.specs import UserFunction, WorkloadSpec
from npubench.store import keys

# Quantizing holds a few copies of a model's weights, and a check a few of its largest tensor.
_COPIES = 5


def expand(
    sweeps: Sequence[Axes], files: Files, functions: FileNames, tflite: bool
) -> Iterator[tuple[Axes, Expanded]]:
    """`tflite` says whether any device takes such files."""
    data = list(map(sweep_files.data_of, sweeps))
    models = [list(sweep_files.find(*own, tflite=tflite)) for own in zip(sweeps, data, strict=True)]
    names = sweep_files.names_of([model for own in models for model in own])
    for axes, own, given in zip(sweeps, models, data, strict=True):
        sweep, inputs, calibration = axes.sweep, given.inputs, given.calibration
        if given.raw and not own:
            raise axes.document.error(axes.key, "a generated workload takes only arrays as inputs.")
        reference, reference_digest = _reference(axes, files) if own else (None, "")
        with axes.at("rewrites"):
            texts = sweep.rewrites or [catalog.NONE]
            rewrites = dict.fromkeys(_rewrites(t, axes.document.file, functions) for t in texts)
        for workload in (
            model_files.expand(axes, own, names, files, given)
            if own
            else _generated(axes, functions)
        ):
            spec = replace(workload.spec, inputs=inputs, calibration=calibration, seed=sweep.seed)
            spec = replace(spec, holds_out=sweep.split is not None, reference=reference)
            # So far the digest is of the graph alone.
            digest = _digest(spec.digest, spec, files)
            for chosen, own_rewrites in rewrites:
                rewritten = replace(spec, digest=digest, rewrites=chosen, own_rewrites=own_rewrites)
                yield axes, replace(workload, spec=rewritten, reference_digest=reference_digest)


def with_keys(spec: WorkloadSpec, files: Files) -> Expanded:
    """As `expand` would give it, after a change to its sizes or cuts. Raises InputError."""
    if spec.file is None:
        return Expanded(spec)
    contents = files.contents(spec.file, spec)
    digest = _digest(model_files.graph_digest(spec.file, contents, spec.params), spec, files)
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


def _digest(graph: str, spec: WorkloadSpec, files: Files) -> str:
    data = (files.of_data(side, spec.processor) for side in (spec.inputs, spec.calibration))
    return keys.workload_digest(graph, spec, *data)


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
    axes.refuse(dict.fromkeys((*for_files, "processor", "task"), message))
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
