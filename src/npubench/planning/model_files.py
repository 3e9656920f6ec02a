"""From a sweep's models to ONNX files in fixed sizes. A repository is exported if it has none."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from npubench.config.schema import points
from npubench.errors import CellError
from npubench.hardware.machine import version
from npubench.models import formats
from npubench.planning import exports, generators, model_sizes, processors, repositories
from npubench.planning.contents import Contents, Files
from npubench.planning.model_settings import open_dimensions, parse_pins, validate_settings
from npubench.planning.sweep_files import Data, Model
from npubench.planning.sweeps import Axes, Expanded
from npubench.specs import Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure
from npubench.worker.jobs import ExportJob
from npubench.worker.raw.items import is_raw


def expand(
    axes: Axes, models: Sequence[Model], names: Mapping[Path, str], files: Files, data: Data
) -> Iterator[Expanded]:
    """Each digest is of the graph alone."""
    sweep, cut = axes.sweep, _cut(axes)
    if not data.raw:
        axes.refuse(dict.fromkeys(("processor", "task"), "is for raw data, and there is none."))
    for model in models:
        try:
            _open(axes, model, names[model.source.path], cut, files, data)
        except CellError as error:
            files.contents(model.source.path)
            model.contents = Contents(failure=Failure(error.status, str(error)))
    signatures = {
        m.source.path: None if m.contents.failure else m.contents.signature for m in models
    }
    asked, types = validate_settings(signatures, sweep, axes.document, axes.key)
    for model in models:
        source, signature, name = model.source, model.contents.signature, names[model.source.path]
        try:
            sizes, failure = (
                model_sizes.choose(axes, model, name, asked, files, data),
                model.contents.failure,
            )
        except CellError as error:
            sizes, failure = asked, Failure(error.status, str(error))
        spec = replace(
            cut if formats.of_file(source.path).editable else WorkloadSpec(name=""),
            name=name,
            file=source.path,
            revision=source.revision,
            processor=model.processor,
            shapes={n: tuple(shape) for n, shape in sweep.shapes.items() if n in signature},
            types={n: dtype for n, dtype in types.items() if n in signature},
            pins={n: values for n, values in cut.pins.items() if n in signature},
        )
        dimensions = open_dimensions(signature, sweep.shapes, sizes)
        for point in points({dim: sizes[dim] for dim in sizes if dim in dimensions}):
            shapes = {
                own: [point.get(str(dim), dim) for dim in sweep.shapes.get(own) or dims or ()]
                for own, dims in signature.items()
            }
            with axes.at("params"):
                for shape in shapes.values():
                    generators.limit_size(math.prod(dim for dim in shape if isinstance(dim, int)))
            sized = replace(spec, params=point)
            if model.needs_export and not failure:
                yield _exported(axes, model, sized, shapes, files)
            else:
                digest = graph_digest(source.path, model.contents, point)
                yield Expanded(replace(sized, digest=digest), failure)


def graph_digest(file: Path, contents: Contents, point: Mapping[str, Value]) -> str:
    versions = map(version, formats.of_file(file).reference_packages)
    return keys.graph_digest(contents.digest, point, *versions)


def _cut(axes: Axes) -> WorkloadSpec:
    """A spec with only what cuts a model down."""
    sweep = axes.sweep
    with axes.at("pin"):
        pins = parse_pins(sweep.pin)
    if sweep.reference:
        message = "can't be used with `reference`, since the uncut model gives the right answers."
        axes.refuse(dict.fromkeys(("bound", "after"), message))
    with axes.at("bound"):
        for bound in sweep.bound.values():
            generators.limit_size(math.prod(bound))
    return WorkloadSpec(
        name="",
        outputs=tuple(dict.fromkeys(sweep.outputs or ())),
        pins=pins,
        bounds={name: tuple(shape) for name, shape in sweep.bound.items()},
        after=tuple(dict.fromkeys(sweep.after or ())),
    )


def _open(axes: Axes, model: Model, name: str, cut: WorkloadSpec, files: Files, data: Data) -> None:
    repository = model.repository
    if repository and model.needs_export:
        repository.require_exportable()
        with axes.at("model"):
            exports.require("export", f"{name} has no float ONNX file, and exporting it")
    if data.raw:
        own = repository or repositories.holding(model.source)
        model.processor = processors.processor_of(
            axes, own, name, files, has_raw_inputs=any(map(is_raw, data.inputs))
        )
        for key, paths in vars(data).items():
            with axes.at(key):
                files.of_data(paths, model.processor)
    if not (repository and model.needs_export):
        with axes.at():
            model.contents = files.contents(model.source.path, cut)
        return
    files.contents(model.source.path)
    model.contents = Contents(signature=model_sizes.signature_of_export(model, files, data))


def _exported(
    axes: Axes, model: Model, spec: WorkloadSpec, sizes: Mapping[str, list[Value]], files: Files
) -> Expanded:
    repository, shapes = model.repository, {n: tuple(map(int, own)) for n, own in sizes.items()}
    assert repository and files.exports

    def job(folder: Path) -> ExportJob:
        repository.weights()
        return ExportJob(
            source=repository.folder,
            architecture=repository.architecture,
            medium=repository.medium,
            task=repository.task,
            shapes=shapes,
            folder=folder,
        )

    with axes.at("model"):
        own = () if repository.revision else (model.source.path, *repository.weights())
        source = repository.revision or keys.fingerprint([files.contents(f).digest for f in own])
        try:
            file, export = files.exports.model(spec.name, source, shapes, job)
        except CellError as error:
            digest = graph_digest(model.source.path, Contents(digest=source), spec.params)
            return Expanded(replace(spec, digest=digest), Failure(error.status, str(error)))
        contents = files.contents(file, spec)
    digest = graph_digest(file, contents, spec.params)
    spec = replace(spec, file=file, export_snr_db=export.snr_db, digest=digest)
    return Expanded(spec, contents.failure)
