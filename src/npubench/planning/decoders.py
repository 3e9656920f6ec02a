"""Plan language models: their workloads, and what they cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

import psutil

from npubench import privacy
from npubench.analysis import words
from npubench.backends.backend import Backend
from npubench.config import limits
from npubench.errors import InputError, choose, whole_number
from npubench.models.decoder import forms, sizes
from npubench.models.decoder.config import CONFIG_FILE
from npubench.models.schemes.catalog import SCHEMES
from npubench.planning.checkpoints import (
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    Checkpoint,
    chat_files,
    find,
    tokenizer_file,
    weight_files,
)
from npubench.planning.contents import Files
from npubench.planning.cost import Size
from npubench.planning.sweeps import Axes, Expanded
from npubench.specs import Decoder, Scheme, Value, WorkloadSpec
from npubench.store import keys

DEFAULT_CONTEXT = 512
_PARAMETERS = ("context", "chunk", "layers", "weights")
_WEIGHTS = TRAINED, SEEDED = "trained", "seeded"
_SHORTEST_CONTEXT, _LONGEST_CONTEXT = 4, 2**20
# A part is to have about so many weights: enough that it doesn't fit in a processor's cache.
_PART_WEIGHTS = 200_000_000
# A whole check on an emulator, for each multiply-add of one token.
_EMULATED_S_PER_MAC = 2e-6


def expand(sweeps: Sequence[Axes], files: Files, *_: object) -> Iterator[tuple[Axes, Expanded]]:
    checkpoints = []
    for axes in sweeps:
        with axes.at("schemes"):
            if any(definition and definition.function for _, definition in axes.schemes):
                raise InputError("a function can't be a language model's scheme. Use a preset.")
        with axes.at("llm"):
            checkpoints += [(axes, find(text, axes.document.file)) for text in axes.sweep.llm or ()]
    # Folders of one name get as much of their paths as tells them apart.
    names = privacy.shortest_names({c.place for _, c in checkpoints if c.place})
    for axes, checkpoint in checkpoints:
        name = names[checkpoint.place] if checkpoint.place else checkpoint.name
        for spec in _specs(axes, replace(checkpoint, name=name), files):
            yield axes, Expanded(spec)


def size(spec: WorkloadSpec) -> Size:
    decoder, window = sizes.built(spec), sizes.window_of(spec)
    macs = sizes.token_macs(decoder, window.context) * window.context
    return Size(macs, 4 * sizes.token_macs(decoder, 0), 8 * sizes.head_weights(decoder))


def memory_bytes(spec: WorkloadSpec, _: object) -> int:
    return sizes.building_bytes(sizes.built(spec))


def emulated_s(spec: WorkloadSpec) -> float:
    return _EMULATED_S_PER_MAC * sizes.token_macs(sizes.built(spec), sizes.window_of(spec).context)


def can_be_fused(spec: WorkloadSpec, scheme: Scheme, backend: Backend) -> bool:
    return backend.takes.fused_attention and forms.can_be_fused(sizes.built(spec), scheme)


def _specs(axes: Axes, checkpoint: Checkpoint, files: Files) -> Iterator[WorkloadSpec]:
    predict_only = bool(axes.sweep.predict_only)
    inputs, calibration = axes.files("inputs", ".txt"), axes.files("calibration", ".txt")
    with axes.at("llm"):
        _require_buildable(checkpoint, predict_only=predict_only)
    for point in axes.points(_PARAMETERS, _PARAMETERS, _parsed):
        with axes.at("params"):
            params = _completed(checkpoint, point, axes)
        spec = WorkloadSpec(
            name=checkpoint.name,
            file=checkpoint.config,
            revision=checkpoint.revision,
            decoder=checkpoint.decoder,
            params=params,
            seed=axes.sweep.seed,
        )
        with axes.at("llm"):
            if not predict_only:
                spec = replace(spec, inputs=inputs, calibration=calibration)
                spec = _with_weights(spec, checkpoint, axes)
            yield replace(spec, digest=_digest(spec, checkpoint, files))


def _parsed(name: str, text: str) -> Value:
    if name == "weights":
        return choose(name, text, _WEIGHTS)
    return whole_number(name, text, _SHORTEST_CONTEXT if name == "context" else 1)


def _require_buildable(checkpoint: Checkpoint, *, predict_only: bool) -> None:
    if (why := checkpoint.decoder.why_not_built) and not predict_only:
        raise InputError(
            f"{CONFIG_FILE}: {why} Its rates can still be predicted (--predict-only). To time it, "
            "export it to ONNX and use `npubench bench`."
        )


def _needed_bytes(decoder: Decoder, axes: Axes) -> int:
    """A vendor's compiler holds the whole model, however it was quantized."""
    schemes = (definition or SCHEMES[name] for name, definition in axes.schemes)
    on_cpu = all(variant.device.on_cpu for variant in axes.devices)
    is_layered = all(forms.is_layered(s) and forms.can_be_fused(decoder, s) for s in schemes)
    return sizes.building_bytes(decoder, layered=on_cpu and is_layered)


def _completed(checkpoint: Checkpoint, given: Mapping[str, Value], axes: Axes) -> dict[str, Value]:
    decoder, predict_only = checkpoint.decoder, axes.sweep.predict_only
    longest = decoder.longest_context or _LONGEST_CONTEXT
    if decoder.rope_scaling.get("kind") == "longrope" and not predict_only:
        # Beyond it, all earlier keys would have to be computed again with other angles.
        original = decoder.rope_scaling["original_max_position_embeddings"]
        longest = min(longest, int(cast(float, original)))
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
    if not predict_only and _needed_bytes(decoder, axes) > psutil.virtual_memory().total:
        layers = _PART_WEIGHTS * decoder.layers // sizes.token_macs(decoder, 0)
        params.setdefault("layers", min(max(layers, 1), decoder.layers))
    return params


def _with_weights(spec: WorkloadSpec, checkpoint: Checkpoint, axes: Axes) -> WorkloadSpec:
    """Part of a model says nothing of its quality, so its weights are not even downloaded."""
    asked = spec.params.get("weights")
    weights = () if asked == SEEDED or sizes.is_partial(spec) else weight_files(checkpoint)
    tokenizer = tokenizer_file(checkpoint) if weights else None
    why = f"it has no {TOKENIZER_FILE if weights else WEIGHTS_FILE}"
    if sizes.is_partial(spec):
        why = (
            f"only a part of it is built, because of `layers` or this machine's memory. The whole "
            f"needs about {words.size(_needed_bytes(checkpoint.decoder, axes))}; to try it, set "
            f"`layers` (--layers) to {checkpoint.decoder.layers}"
        )
    elif asked == SEEDED:
        why = "its weights are seeded"
    if asked == TRAINED and not weights:
        raise InputError(f"{spec.name} can't have trained weights, since {why}.")
    if (spec.inputs or spec.calibration) and not tokenizer:
        raise InputError(f"{spec.name} can't read a text, since {why}.")
    chat = chat_files(checkpoint) if tokenizer else ()
    return replace(spec, weights=weights, tokenizer=tokenizer, chat_files=chat)


def _digest(spec: WorkloadSpec, checkpoint: Checkpoint, files: Files) -> str:
    def digests(*paths: Path | None) -> list[str]:
        read = [files.contents(path) for path in paths if path]
        for failure in filter(None, (contents.failure for contents in read)):
            raise InputError(failure.reason)
        return [contents.digest for contents in read]

    # The file is watched for changes, but only what it says is part of the digest.
    digests(spec.file)
    contents = digests(*spec.weights, spec.tokenizer, *spec.chat_files)
    source = keys.fingerprint(keys.DECODERS, asdict(checkpoint.decoder), contents)
    graph = keys.graph_digest(source, spec.params)
    return keys.workload_digest(graph, spec, digests(*spec.inputs), digests(*spec.calibration))
