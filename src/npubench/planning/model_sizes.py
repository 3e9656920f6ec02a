"""Give a size to each open dimension of a model, or say which one needs it."""

import contextlib
from collections.abc import Mapping, Sequence

from npubench.analysis.words import listing
from npubench.errors import CellError, InputError
from npubench.planning import exports, input_sizes, processors
from npubench.planning.contents import Contents, Files
from npubench.planning.model_settings import open_dimensions
from npubench.planning.sweep_files import Data, Model
from npubench.planning.sweeps import Axes
from npubench.specs import Signature, Value
from npubench.worker.raw.items import IMAGE, SOUND, TEXT, is_raw

# What an export calls the axes of its inputs, after the batch. The others can't be set.
_BATCH = "batch_size"
_AXES = {TEXT: ("sequence_length",), IMAGE: (None, "height", "width"), SOUND: ("num_samples",)}


def signature_of_export(
    model: Model, files: Files, data: Data
) -> dict[str, list[int | str] | None]:
    """The inputs that an export will have, before its sizes are chosen."""
    assert model.repository
    signature: dict[str, list[int | str] | None] = {}
    for name, shape in _natural_shapes(model, files, data).items():
        titles = _AXES[model.repository.medium]
        titles = titles if len(titles) == len(shape) - 1 else (None,) * (len(shape) - 1)
        signature[name] = [_BATCH, *(t or n for t, n in zip(titles, shape[1:], strict=True))]
    # Without one, the model itself takes every pixel for real.
    signature.pop("pixel_mask", None)
    return signature


def _natural_shapes(model: Model, files: Files, data: Data) -> exports.Shapes:
    """Those of one sample, as the processor makes it. Empty if there is no processor."""
    processor = model.processor
    if model.repository and (processor is None or (processor.function and model.needs_export)):
        processor, data = processors.of_repository(model.repository, files), Data((), ())
    if processor is None:
        return {}
    assert files.exports
    return files.exports.sizes(processor, data.raw, files.of_data(data.raw, processor)).shapes


def choose(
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
