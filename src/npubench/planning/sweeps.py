"""Expand a study's sweeps into workloads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npubench.config.document import Document
from npubench.config.schema import points
from npubench.errors import InputError, choose
from npubench.hardware.machine import version
from npubench.models import formats
from npubench.models.rewrites import catalog
from npubench.paths import names_function
from npubench.planning import decoders, generators, sources
from npubench.planning.contents import Contents, Files
from npubench.planning.ladder import Located
from npubench.planning.model_settings import open_dimensions, parse_pins, validate_settings
from npubench.planning.sources import Source
from npubench.planning.user_function import FileNames, read_transform
from npubench.specs import UserFunction, Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure


@dataclass(frozen=True)
class Expanded:
    spec: WorkloadSpec
    failure: Failure | None = None
    # Of the files of `spec.reference`.
    reference_digest: str = ""
    # Of a user's file.
    op_types: tuple[str, ...] = ()


def expand_sweeps(
    sweeps: Sequence[Located],
    document: Document,
    files: Files,
    functions: FileNames,
    *,
    tflite: bool,
) -> list[list[Expanded]]:
    """Each sweep's workloads. `tflite` says whether any device takes such files."""
    models: list[list[Source]] = []
    for one in sweeps:
        if sum(map(bool, (one.sweep.workload, one.sweep.model, one.sweep.llm))) != 1:
            raise document.error(one.key, "give either `workload` or `model`, or else `llm`.")
        if one.sweep.predict_only and not one.sweep.llm:
            message = "is for language models. For other models, use `compile_only`."
            raise document.error((*one.key, "predict_only"), message)
        if one.sweep.split and one.sweep.llm:
            message = "is not for language models. Give them `inputs` and `calibration`."
            raise document.error((*one.key, "split"), message)
        with document.at(*one.key, "model"):
            found = [
                sources.find_models(text, document.file, tflite=tflite)
                for text in one.sweep.model or ()
            ]
        models.append([source for group in found for source in group])
    checkpoints = decoders.find_checkpoints(sweeps, document)
    names = sources.short_names([source for group in models for source in group])
    return [
        list(map(Expanded, decoders.expand(one, llms, document, files)))
        if one.sweep.llm
        else list(_Expansion(one, document, files, functions).workloads(found, names))
        for one, found, llms in zip(sweeps, models, checkpoints, strict=True)
    ]


class _Expansion:
    def __init__(
        self, located: Located, document: Document, files: Files, functions: FileNames
    ) -> None:
        self._files, self._functions = files, functions
        self._sweep, self._document, self._key = located.sweep, document, located.key

    def workloads(self, models: list[Source], names: Mapping[Path, str]) -> Iterator[Expanded]:
        inputs, calibration = self._arrays("inputs"), self._arrays("calibration")
        data = [[self._files.contents(f).digest for f in side] for side in (inputs, calibration)]
        found = self._from_files(models, names) if models else self._generated()
        reference, reference_digest = self._reference() if models else (None, "")
        with self._document.at(*self._key, "rewrites"):
            rewrites = dict.fromkeys(map(self._rewrites, self._sweep.rewrites or [catalog.NONE]))
        for one in found:
            spec = replace(one.spec, inputs=inputs, calibration=calibration, seed=self._sweep.seed)
            spec = replace(spec, holds_out=self._sweep.split is not None)
            # So far the digest is of the graph alone.
            digest = keys.workload_digest(spec.digest, spec, *data)
            spec = replace(spec, digest=digest, reference=reference)
            for chosen, own in rewrites:
                rewritten = replace(spec, rewrites=chosen, own_rewrites=own)
                yield replace(one, spec=rewritten, reference_digest=reference_digest)

    def _rewrites(self, text: str) -> tuple[tuple[str, ...], tuple[UserFunction, ...]]:
        """The names of all in the order in which they are applied, and the user's own."""
        words = text.split("+")
        own = [
            read_transform(w, self._document.file, self._functions, "model")
            for w in words
            if names_function(w)
        ]
        ours = catalog.parse("+".join(w for w in words if not names_function(w)) or catalog.NONE)
        return (*(function.title for function in own), *ours), tuple(own)

    def _reference(self) -> tuple[Path | None, str]:
        if (pattern := self._sweep.reference) is None:
            return None, ""
        with self._document.at(*self._key, "reference"):
            path = sources.only(sources.find_models(pattern, self._document.file), pattern).path
            if not formats.of_file(path).editable:
                raise InputError(f"the reference must be an ONNX model, and {path.name} is not.")
            found = self._files.contents(path, WorkloadSpec(name=path.name))
            if found.failure:
                raise InputError(found.failure.reason)
        return path, found.digest

    def _arrays(self, key: str) -> tuple[Path, ...]:
        with self._document.at(*self._key, key):
            return tuple(
                source.path
                for pattern in getattr(self._sweep, key) or ()
                for source in sources.find_files(pattern, self._document.file, (".npz", ".npy"))
            )

    def _generated(self) -> Iterator[Expanded]:
        for key in ("shapes", "types", "outputs", "pin", "reference"):
            if getattr(self._sweep, key):
                message = "is for a `model`. A generated workload takes only `params`."
                raise self._document.error((*self._key, key), message)
        with self._document.at(*self._key, "workload"):
            found = [
                generators.find(t, self._document.file, self._functions)
                for t in self._sweep.workload or ()
            ]
        known = list(dict.fromkeys(param for one in found for param in one.parameters))
        for generator in found:
            axes = {}
            for given, values in self._sweep.params.items():
                with self._document.at(*self._key, "params", given):
                    if (param := choose("parameter", given, known)) in generator.parameters:
                        axes[param] = [generator.parse(param, value) for value in values]
            for point in points(axes):
                with self._document.at(*self._key, "params"):
                    generators.require_modest(spec := generator.spec(point))
                yield Expanded(spec)

    def _from_files(self, models: list[Source], names: Mapping[Path, str]) -> Iterator[Expanded]:
        sweep = self._sweep
        with self._document.at(*self._key, "pin"):
            pins = parse_pins(sweep.pin)
        cut = WorkloadSpec(name="", outputs=tuple(dict.fromkeys(sweep.outputs or ())), pins=pins)
        with self._document.at(*self._key):
            read = {source: self._files.contents(source.path, cut) for source in models}
        signatures = {s.path: None if c.failure else c.signature for s, c in read.items()}
        sizes, types = validate_settings(
            signatures,
            self._document,
            self._key,
            params=sweep.params,
            shapes=sweep.shapes,
            types=sweep.types,
            outputs=cut.outputs,
            pin=pins,
        )
        for source, found in read.items():
            failure = found.failure
            if problem := self._left_open(names[source.path], found):
                if source.direct:
                    raise self._document.error((*self._key, "params"), problem)
                failure = Failure("failed", problem)
            spec = WorkloadSpec(
                name=names[source.path],
                file=source.path,
                revision=source.revision,
                shapes={n: tuple(s) for n, s in sweep.shapes.items() if n in found.signature},
                types={n: dtype for n, dtype in types.items() if n in found.signature},
                outputs=cut.outputs if formats.of_file(source.path).editable else (),
                pins={n: values for n, values in pins.items() if n in found.signature},
            )
            own = open_dimensions(found.signature, sweep.shapes, sizes)
            versions = list(map(version, formats.of_file(source.path).reference_packages))
            for point in points({dim: sizes[dim] for dim in sizes if dim in own}):
                with self._document.at(*self._key, "params"):
                    for name, declared in found.signature.items():
                        given = [point.get(str(size), size) for size in declared or ()]
                        shape: Sequence[Value] = sweep.shapes.get(name) or given
                        generators.limit_size(
                            math.prod(size for size in shape if isinstance(size, int))
                        )
                digest = keys.graph_digest(found.digest, point, *versions)
                sized = replace(spec, params=point, digest=digest)
                yield Expanded(sized, failure, op_types=found.op_types or ())

    def _left_open(self, model: str, found: Contents) -> str | None:
        sweep, signature = self._sweep, found.signature
        settled = [*sweep.shapes, *found.unused]
        for name in signature:
            if signature[name] is None and name not in settled:
                return (
                    f"{model} gives no shape for its input '{name}'. "
                    f"Give one under `shapes`, or with --shape {name}=1x3x224x224."
                )
        needed = open_dimensions(signature, settled, sweep.params)
        left = [dim for dim in needed if dim not in sweep.params]
        if not left:
            return None
        noun = "dimensions" if len(left) > 1 else "dimension"
        return (
            f"{model} leaves the {noun} {', '.join(map(repr, left))} "
            f"open. Give a size under `params`, or with {' '.join(f'--dim {d}=N' for d in left)}."
        )
