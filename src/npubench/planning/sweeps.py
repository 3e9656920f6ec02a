"""Expand a study's sweeps into workloads."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.config import limits
from npubench.config.document import Document, Key
from npubench.config.schema import points
from npubench.errors import choose, unknown, whole_number
from npubench.hardware.machine import version
from npubench.models import formats
from npubench.models.workloads.catalog import WORKLOADS
from npubench.planning import sources
from npubench.planning.contents import Files
from npubench.planning.ladder import Located
from npubench.planning.sources import Source
from npubench.specs import Signature, Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure

_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_TYPES = ["float16", "float32", "float64", "bool", *_INTEGERS]
_SMALLER = "Use smaller sizes."
_TAKEN_AS_IS = "a TFLite file is taken as it is: its dimensions, shapes and types can't be set."


@dataclass(frozen=True)
class Expanded:
    spec: WorkloadSpec
    failure: Failure | None = None


def expand_sweeps(
    sweeps: Sequence[Located], document: Document, files: Files, *, tflite: bool
) -> list[list[Expanded]]:
    """Each sweep's workloads. `tflite` says whether any device takes such files."""
    models: list[list[Source]] = []
    for one in sweeps:
        if (one.sweep.workload is None) == (one.sweep.model is None):
            raise document.error(one.key, "give either `workload` or `model`.")
        with document.at(*one.key, "model"):
            found = [
                sources.find_models(text, document.file, tflite=tflite)
                for text in one.sweep.model or ()
            ]
        models.append([source for group in found for source in group])
    names = sources.short_names([source for group in models for source in group])
    return [
        list(_Expansion(one, document, files).workloads(found, names))
        for one, found in zip(sweeps, models, strict=True)
    ]


def open_dimensions(signature: Signature, shapes: Iterable[str] = ()) -> list[str]:
    """The named dimensions of the inputs whose whole shape is not given."""
    dims = (dim for name in signature if name not in shapes for dim in signature[name] or ())
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))


def validate_settings(
    models: Mapping[Path, Signature | None],
    document: Document,
    key: Key,
    *,
    params: Mapping[str, Sequence[str]],
    shapes: Collection[str],
    types: Mapping[str, str],
) -> tuple[dict[str, list[Value]], dict[str, str]]:
    """Check the names that are set for some files, and return the parsed sizes and types.

    A file that can't be read has None for its signature.
    """
    signatures = [signature for signature in models.values() if signature is not None]
    dims = dict.fromkeys(dim for s in signatures for dim in open_dimensions(s, shapes))
    inputs = dict.fromkeys(name for s in signatures for name in s)
    for setting, given, what, known in (
        ("params", params, "dimension", dims),
        ("shapes", shapes, "input", inputs),
        ("types", types, "input", inputs),
    ):
        for name in given:
            if not any(formats.of_file(path).editable for path in models):
                raise document.error((*key, setting), _TAKEN_AS_IS)
            if signatures and name not in known:
                raise document.error((*key, setting, name), unknown(what, name, known))
    sizes: dict[str, list[Value]] = {}
    for dim, values in params.items():
        with document.at(*key, "params", dim):
            sizes[dim] = [whole_number(dim, value) for value in values]
    with document.at(*key, "types"):
        return sizes, {name: choose("type", dtype, _TYPES) for name, dtype in types.items()}


def _limit_size(elements: int) -> None:
    limits.require(elements, limits.MOST_ELEMENTS, "its largest tensor has {} elements", _SMALLER)


class _Expansion:
    def __init__(self, located: Located, document: Document, files: Files) -> None:
        self._files = files
        self._sweep, self._document, self._key = located.sweep, document, located.key

    def workloads(self, models: list[Source], names: Mapping[Path, str]) -> Iterator[Expanded]:
        inputs, calibration = self._arrays("inputs"), self._arrays("calibration")
        data = [
            [self._files.contents(f, is_model=False).digest for f in side]
            for side in (inputs, calibration)
        ]
        found = self._from_files(models, names) if models else self._generated()
        for one in found:
            spec = replace(one.spec, inputs=inputs, calibration=calibration, seed=self._sweep.seed)
            # So far the digest is of the graph alone.
            digest = keys.workload_digest(spec.digest, spec, *data)
            yield Expanded(replace(spec, digest=digest), one.failure)

    def _arrays(self, key: str) -> tuple[Path, ...]:
        with self._document.at(*self._key, key):
            return tuple(
                source.path
                for pattern in getattr(self._sweep, key) or ()
                for source in sources.find_files(pattern, self._document.file, (".npz", ".npy"))
            )

    def _generated(self) -> Iterator[Expanded]:
        for key in (key for key in ("shapes", "types") if getattr(self._sweep, key)):
            raise self._document.error((*self._key, key), "is for a `model`. Use `params` here.")
        with self._document.at(*self._key, "workload"):
            names = [choose("workload", name, WORKLOADS) for name in self._sweep.workload or ()]
        known = list(dict.fromkeys(param for name in names for param in WORKLOADS[name].defaults))
        for name in names:
            generator, axes = WORKLOADS[name], {}
            for given, values in self._sweep.params.items():
                with self._document.at(*self._key, "params", given):
                    if (param := choose("parameter", given, known)) in generator.defaults:
                        axes[param] = [generator.parse(param, value) for value in values]
            for point in points(axes):
                with self._document.at(*self._key, "params"):
                    params = generator.complete(point)
                    elements, repeats = generator.extent(params)
                    _limit_size(elements)
                    limits.require(repeats, limits.MOST_REPEATS, "its graph has {} parts", _SMALLER)
                digest = keys.graph_digest(name, generator.defaults | params)
                yield Expanded(WorkloadSpec(name=name, params=params, digest=digest))

    def _from_files(self, models: list[Source], names: Mapping[Path, str]) -> Iterator[Expanded]:
        sweep = self._sweep
        read = {source: self._files.contents(source.path, is_model=True) for source in models}
        signatures = {s.path: None if c.failure else c.signature for s, c in read.items()}
        sizes, types = validate_settings(
            signatures,
            self._document,
            self._key,
            params=sweep.params,
            shapes=sweep.shapes,
            types=sweep.types,
        )
        for source, found in read.items():
            failure = found.failure
            if problem := self._left_open(names[source.path], found.signature):
                if source.direct:
                    raise self._document.error((*self._key, "params"), problem)
                failure = Failure("failed", problem)
            spec = WorkloadSpec(
                name=names[source.path],
                file=source.path,
                revision=source.revision,
                shapes={n: tuple(s) for n, s in sweep.shapes.items() if n in found.signature},
                types={n: dtype for n, dtype in types.items() if n in found.signature},
            )
            own = open_dimensions(found.signature, sweep.shapes)
            versions = list(map(version, formats.of_file(source.path).reference_packages))
            for point in points({dim: sizes[dim] for dim in sizes if dim in own}):
                with self._document.at(*self._key, "params"):
                    for name, declared in found.signature.items():
                        given = [point.get(str(size), size) for size in declared or ()]
                        shape: Sequence[Value] = sweep.shapes.get(name) or given
                        _limit_size(math.prod(size for size in shape if isinstance(size, int)))
                digest = keys.graph_digest(found.digest, point, *versions)
                yield Expanded(replace(spec, params=point, digest=digest), failure)

    def _left_open(self, model: str, signature: Signature) -> str | None:
        sweep = self._sweep
        for name in signature:
            if signature[name] is None and name not in sweep.shapes:
                return (
                    f"{model} gives no shape for its input '{name}'. "
                    f"Give one under `shapes`, or with --shape {name}=1x3x224x224."
                )
        left = [dim for dim in open_dimensions(signature, sweep.shapes) if dim not in sweep.params]
        if not left:
            return None
        noun = "dimensions" if len(left) > 1 else "dimension"
        return (
            f"{model} leaves the {noun} {', '.join(map(repr, left))} "
            f"open. Give a size under `params`, or with {' '.join(f'--dim {d}=N' for d in left)}."
        )
