"""Expand a sweep of language models into workloads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from npubench import privacy
from npubench.analysis.words import size
from npubench.config import limits
from npubench.config.document import Document
from npubench.config.schema import points
from npubench.errors import InputError, choose, whole_number
from npubench.models.decoder import sizes
from npubench.planning import sources
from npubench.planning.checkpoints import (
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Checkpoint,
    find,
    tokenizer_file,
    weight_files,
)
from npubench.planning.contents import Files
from npubench.planning.ladder import Located
from npubench.specs import Value, WorkloadSpec
from npubench.store import keys

DEFAULT_CONTEXT = 512
_PARAMETERS = ("context", "chunk", "layers", "weights")
_WEIGHTS = TRAINED, SEEDED = "trained", "seeded"
_SHORTEST_CONTEXT, _LONGEST_CONTEXT = 4, 2**20
# A part is to have about so many weights: enough that it doesn't fit in a processor's cache.
_PART_WEIGHTS = 200_000_000


def find_checkpoints(sweeps: Sequence[Located], document: Document) -> list[list[Checkpoint]]:
    """Each sweep's. Folders of one name get as much of their paths as tells them apart."""
    found = []
    for one in sweeps:
        with document.at(*one.key, "llm"):
            found.append([find(text, document.file) for text in one.sweep.llm or ()])
    places = {one.place for own in found for one in own if one.place}
    names = privacy.shortest_names(places)
    return [[replace(c, name=names[c.place]) if c.place else c for c in own] for own in found]


def expand(
    located: Located, checkpoints: Sequence[Checkpoint], document: Document, files: Files
) -> Iterator[WorkloadSpec]:
    sweep, key, predict_only = located.sweep, located.key, bool(located.sweep.predict_only)
    for other in ("shapes", "types", "outputs", "pin", "reference", "rewrites"):
        if getattr(sweep, other):
            raise document.error((*key, other), "is not for a language model. Remove it.")
    axes: dict[str, Sequence[Value]] = {}
    for given, values in sweep.params.items():
        with document.at(*key, "params", given):
            name = choose("parameter", given, _PARAMETERS)
            axes[name] = [_parsed(name, value) for value in values]
    texts = {}
    for role in ("inputs", "calibration"):
        with document.at(*key, role):
            found = (
                sources.find_files(p, document.file, (".txt",)) for p in getattr(sweep, role) or ()
            )
            texts[role] = tuple(source.path for group in found for source in group)
    for checkpoint in checkpoints:
        for point in points(axes):
            with document.at(*key, "params"):
                params = _completed(checkpoint, point, predict_only=predict_only)
            spec = WorkloadSpec(
                name=checkpoint.name,
                file=checkpoint.config,
                revision=checkpoint.revision,
                decoder=checkpoint.decoder,
                params=params,
                seed=sweep.seed,
            )
            with document.at(*key, "llm"):
                if not predict_only:
                    spec = replace(spec, inputs=texts["inputs"], calibration=texts["calibration"])
                    spec = _with_weights(spec, checkpoint)
                yield replace(spec, digest=_digest(spec, files))


def _parsed(name: str, text: str) -> Value:
    if name == "weights":
        return choose(name, text, _WEIGHTS)
    return whole_number(name, text, _SHORTEST_CONTEXT if name == "context" else 1)


def _completed(
    checkpoint: Checkpoint, given: Mapping[str, Value], *, predict_only: bool
) -> dict[str, Value]:
    decoder = checkpoint.decoder
    longest = decoder.longest_context or _LONGEST_CONTEXT
    context = int(given.get("context", min(DEFAULT_CONTEXT, longest)))
    what = f"the context of {checkpoint.name} is {{}} tokens"
    limits.require(context, longest, what, "Use a shorter context.")
    window = sizes.Window(context, int(given.get("chunk", sizes.usual_chunk(context))))
    if window.prompt < 1:
        raise InputError(
            f"a chunk of {window.chunk} leaves no room to generate in a context of {context}. "
            "Use a smaller chunk."
        )
    params = {"context": context, "chunk": window.chunk, **given}
    if int(params.get("layers", 1)) > decoder.layers:
        raise InputError(f"{checkpoint.name} has only {decoder.layers} layers.")
    if not predict_only and sizes.building_bytes(decoder) > psutil.virtual_memory().total:
        layers = _PART_WEIGHTS * decoder.layers // sizes.token_macs(decoder, 0)
        params.setdefault("layers", min(max(layers, 1), decoder.layers))
    return params


def _with_weights(spec: WorkloadSpec, checkpoint: Checkpoint) -> WorkloadSpec:
    """Part of a model says nothing of its quality, so its weights are not even downloaded."""
    asked = spec.params.get("weights")
    weights = () if asked == SEEDED or sizes.is_partial(spec) else weight_files(checkpoint)
    tokenizer = tokenizer_file(checkpoint) if weights else None
    why = f"it has no {TOKENIZER_FILE if weights else WEIGHTS_FILE}"
    if sizes.is_partial(spec):
        why = (
            f"only a part of it is built, because of `layers` or this machine's memory. The whole "
            f"needs about {size(sizes.building_bytes(checkpoint.decoder))}; to try it, set "
            f"`layers` (--layers) to {checkpoint.decoder.layers}"
        )
    elif asked == SEEDED:
        why = "its weights are seeded"
    if asked == TRAINED and not weights:
        raise InputError(f"{spec.name} can't have trained weights, since {why}.")
    if (spec.inputs or spec.calibration) and not tokenizer:
        raise InputError(f"{spec.name} can't read a text, since {why}.")
    return replace(spec, weights=weights, tokenizer=tokenizer)


def _digest(spec: WorkloadSpec, files: Files) -> str:
    def digests(*paths: Path | None) -> list[str]:
        read = [files.contents(path) for path in paths if path]
        for failure in filter(None, (one.failure for one in read)):
            raise InputError(failure.reason)
        return [one.digest for one in read]

    # The file is watched for changes, but only what it says is part of the digest.
    digests(spec.file)
    assert spec.decoder
    source = keys.fingerprint(asdict(spec.decoder), digests(*spec.weights, spec.tokenizer))
    graph = keys.graph_digest(source, spec.params)
    return keys.workload_digest(graph, spec, digests(*spec.inputs), digests(*spec.calibration))
