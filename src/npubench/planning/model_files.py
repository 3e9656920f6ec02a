"""From a sweep's models to ONNX files in fixed sizes. A repository is exported if it has none."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench import privacy
from npubench.analysis.words import listing
from npubench.config.schema import points
from npubench.errors import CellError, InputError
from npubench.hardware.machine import version
from npubench.models import formats
from npubench.planning import exports, generators, input_sizes, processors, repositories, sources
from npubench.planning.contents import Contents, Files
from npubench.planning.model_settings import open_dimensions, parse_pins, validate_settings
from npubench.planning.repositories import Repository
from npubench.planning.sources import Source
from npubench.planning.sweeps import Axes, Expanded
from npubench.specs import Processor, Signature, Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure
from npubench.worker.jobs import ExportJob
from npubench.worker.raw.items import IMAGE, SOUND, TEXT, is_raw

# What an export calls the axes of its inputs, after the batch. The others can't be set.
_BATCH = "batch_size"
_AXES = {TEXT: ("sequence_length",), IMAGE: (None, "height", "width"), SOUND: ("num_samples",)}


@dataclass
class Model:
    # For a repository that must be exported, the path is that of its config.
    source: Source
    repository: Repository | None = None
    needs_export: bool = False
    # The rest is set once it is opened.
    processor: Processor | None = None
    contents: Contents = field(default_factory=Contents)


@dataclass(frozen=True)
class Data:
    inputs: tuple[Path, ...]
    calibration: tuple[Path, ...]

    @property
    def raw(self) -> list[Path]:
        return list(filter(is_raw, (*self.inputs, *self.calibration)))


def data_of(axes: Axes) -> Data:
    sides, sweep, beside = [], axes.sweep, axes.document.file
    with axes.at("model"):
        raw = takes_raw(sweep.model or (), sweep.processor, beside)
    for key in ("inputs", "calibration"):
        with axes.at(key):
            patterns = getattr(axes.sweep, key) or ()
            paths = [p for text in patterns for p in sources.find_data(text, beside, raw=raw)]
            if len(set(map(is_raw, paths))) > 1:
                raise InputError("give either arrays or raw data, not both.")
        sides.append(tuple(paths))
    return Data(*sides)


def takes_raw(models: Sequence[str], processor: str | None, beside: Path | None) -> bool:
    """Whether a folder's images, sounds and texts count, if it holds arrays too."""
    return bool(processor) or any(repositories.find(text, beside) for text in models)


def find(axes: Axes, data: Data, *, tflite: bool) -> Iterator[Model]:
    beside = axes.document.file
    for text in axes.sweep.model or ():
        with axes.at("model"):
            if repository := repositories.as_model(text, beside, has_raw_data=bool(data.raw)):
                path = repository.float_model or repository.folder / "config.json"
                source = Source(path, True, repository.name, repository.revision)
                yield Model(source, repository, needs_export=not repository.float_model)
            else:
                yield from map(Model, sources.find_models(text, beside, tflite=tflite))


def names_of(models: Sequence[Model]) -> dict[Path, str]:
    """Folders of one name get as much of their paths as tells them apart."""
    local = {
        m.source.path: m.repository.folder for m in models if m.repository and not m.source.revision
    }
    longer = privacy.shortest_names(local.values())
    names = sources.short_names([model.source for model in models])
    return names | {path: longer[folder] for path, folder in local.items() if "/" in longer[folder]}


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
            sizes, failure = _sizes(axes, model, name, asked, files, data), model.contents.failure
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
    signature: dict[str, list[int | str] | None] = {}
    for own_name, shape in _natural_shapes(model, files, data).items():
        titles = _AXES[repository.medium]
        titles = titles if len(titles) == len(shape) - 1 else (None,) * (len(shape) - 1)
        signature[own_name] = [_BATCH, *(t or n for t, n in zip(titles, shape[1:], strict=True))]
    # Without one, the model itself takes every pixel for real.
    signature.pop("pixel_mask", None)
    model.contents = Contents(signature=signature)


def _natural_shapes(model: Model, files: Files, data: Data) -> exports.Shapes:
    """Those of one sample, as the processor makes it. Empty if there is no processor."""
    processor = model.processor
    if model.repository and (processor is None or (processor.function and model.needs_export)):
        processor, data = processors.of_repository(model.repository, files), Data((), ())
    if processor is None:
        return {}
    assert files.exports
    return files.exports.sizes(processor, data.raw, files.of_data(data.raw, processor)).shapes


def _sizes(
    axes: Axes, model: Model, name: str, asked: Mapping[str, list[Value]], files: Files, data: Data
) -> dict[str, list[Value]]:
    """Those that the sweep gives, or else its arrays, or else the processor. Raises CellError."""
    signature, settled = model.contents.signature, [*axes.sweep.shapes, *model.contents.unused]
    sizes, needed = dict(asked), open_dimensions(signature, settled, asked)
    arrays = [path for path in data.inputs if not is_raw(path)]

    def from_processor() -> Mapping[str, int]:
        shapes: exports.Shapes = {}
        # With no raw data, a file that lacks its processor only needs its sizes given.
        with contextlib.suppress(*([] if data.raw else [CellError, InputError])):
            shapes = _natural_shapes(model, files, data)
        if len(signature) == 1 and not signature.keys() <= shapes.keys():
            shapes = dict(zip(signature, shapes.values(), strict=False))
        return dict(input_sizes.of_shapes(shapes, signature))

    def batches() -> Mapping[str, int]:
        return dict.fromkeys(_batch_axes(signature) if model.repository or data.raw else (), 1)

    for find_sizes in (lambda: input_sizes.read(arrays, signature), batches, from_processor):
        if left := [dim for dim in needed if dim not in sizes]:
            sizes |= {dim: [size] for dim, size in find_sizes().items() if dim in left}
    left = [dim for dim in needed if dim not in sizes]
    if problem := _left_open(axes, name, model.contents, left):
        if model.source.direct:
            raise axes.document.error((*axes.key, "params"), problem)
        raise CellError("failed", problem)
    return sizes


def _batch_axes(signature: Signature) -> list[str]:
    inner = {dim for dims in signature.values() for dim in (dims or ())[1:]}
    firsts = (dims[0] for dims in signature.values() if dims and dims[1:])
    return [dim for dim in firsts if isinstance(dim, str) and dim not in inner]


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
