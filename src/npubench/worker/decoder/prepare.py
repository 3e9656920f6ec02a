"""Write a decoder's passages, their right logits, and what its generation loop starts from."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from npubench.errors import CellError
from npubench.importers.text import open_text
from npubench.models.decoder import sizes, texts
from npubench.models.decoder.forward import forward
from npubench.models.decoder.generation import EMBEDDING_FILE, START_FILE
from npubench.models.decoder.weights import Weights, seeded, stored
from npubench.models.formats import read_head
from npubench.models.runtime import Array
from npubench.specs import WorkloadSpec
from npubench.store.labels import files_label
from npubench.store.records import Output, Workload
from npubench.worker import pulse, tensors
from npubench.worker.jobs import PrepareJob

# The first takes an emulator minutes, and gives an agreement of 90% to within 3 points.
_TEST_TOKENS, _CALIBRATION_TOKENS, _SEEDED_TOKENS = 400, 1000, 4000
# However short the context is, fewer tokens than this say nothing of a model.
_LEAST_TOKENS = 64
# A token whose score is this far below the others gets no attention that counts.
_NEGLIGIBLE = 20.0
# Another text reaches further in some channels.
_CACHE_HEADROOM = 1.5


def read_weights(spec: WorkloadSpec) -> Weights:
    decoder = sizes.built(spec)
    return stored(decoder, spec.weights) if spec.weights else seeded(decoder, spec.seed)


def prepare_workload(job: PrepareJob) -> Iterator[Workload]:
    spec, weights, window = job.spec, read_weights(job.spec), sizes.window_of(job.spec)
    length = window.checked_prompt + window.checked_steps
    wanted = job.max_samples if spec.inputs else min(job.max_samples, -(-_TEST_TOKENS // length))
    tested, inputs_from = _passages(spec, length, wanted, calibration=False)
    # As long as the prompt, since a key's values change with its position.
    wanted = -(-_CALIBRATION_TOKENS // window.prompt)
    calibration, calibration_from = _passages(spec, window.prompt, wanted, calibration=True)
    for index, passage in enumerate(pulse.each(tested)):
        right = forward(weights, np.insert(passage, 0, weights.decoder.first_token))
        if not np.isfinite(right.logits).all():
            raise CellError("failed", "The model gives NaN in float. Download its weights again.")
        tensors.save(job.folder, "inputs", index, [passage])
        tensors.save(job.folder, "reference", index, [right.logits[1:]])
    for index, passage in enumerate(calibration):
        tensors.save(job.folder, "calibration", index, [passage])
    _write_start(weights, np.concatenate(calibration)[:_TEST_TOKENS], job.folder)
    yield Workload(
        samples=len(tested),
        inputs_from=inputs_from,
        calibration_from=calibration_from,
        reference_from="numpy in float32",
        outputs=(Output(name="logits"),),
        remarks=tuple(_remarks(spec)),
    )


def _write_start(weights: Weights, tokens: Array, folder: Path) -> None:
    seen = forward(weights, np.insert(tokens, 0, weights.decoder.first_token))
    np.save(folder / EMBEDDING_FILE, weights.embedding())
    np.savez(
        folder / START_FILE,
        first_entries=seen.first_entries,
        cache_scales=np.maximum(seen.peaks * _CACHE_HEADROOM / 127, np.finfo(np.float32).tiny),
        hidden_score=np.float32(-seen.score_span - _NEGLIGIBLE),
    )


def _passages(
    spec: WorkloadSpec, length: int, most: int, *, calibration: bool
) -> tuple[list[Array], str]:
    """With where they came from."""
    vocabulary, window = sizes.built(spec).vocabulary, sizes.window_of(spec)
    files = spec.calibration if calibration else spec.inputs
    if spec.tokenizer is None:
        rng = np.random.default_rng([spec.seed, calibration])
        tokens = rng.integers(vocabulary, size=_SEEDED_TOKENS)[: length * most]
        source = f"seed {spec.seed}"
    else:
        text = "\n\n".join(map(_read, files)) if files else texts.own_text(calibration=calibration)
        tokens = texts.tokenized(text, spec.tokenizer, vocabulary)
        source = files_label(files) or texts.OWN_SOURCE
        least = max(window.checked_prompt + window.checked_steps if files else 0, _LEAST_TOKENS)
        if len(tokens) < least:
            raise CellError(
                "failed",
                f"The text of {source} is too short: it gives {len(tokens):,} of the {least:,} "
                "tokens that are needed. Give more text.",
            )
        tokens = tokens if files else tokens[: length * most]
    return [tokens[piece] for piece in texts.spread(len(tokens), length, most)], source


def _read(path: Path) -> str:
    read_head(path, may_be_empty=True)
    cure = "Save it as plain text in UTF-8."
    try:
        # Unlike a log, a text may not have its bad bytes replaced.
        with open_text(path) as file:
            text = path.read_text(file.encoding)
    except UnicodeError as error:
        raise CellError("failed", f"{path.name} is not UTF-8 text. {cure}") from error
    if "\0" in text:
        raise CellError("failed", f"{path.name} holds NUL bytes, so it is not UTF-8 text. {cure}")
    return text


def _remarks(spec: WorkloadSpec) -> Iterator[str]:
    assert spec.decoder
    if sizes.is_partial(spec):
        yield (
            f"Only {sizes.built(spec).layers} of its {spec.decoder.layers} layers and as much of "
            "its head were built, so this row's times are of that part."
        )
    if spec.tokenizer is None:
        what = "It has no tokenizer.json, so its tokens" if spec.weights else "Its weights"
        if spec.file and not (spec.weights or sizes.is_partial(spec) or "weights" in spec.params):
            what = "It has no model.safetensors, so its weights"
        yield f"{what} are seeded: the errors test arithmetic, and not the model's quality."
