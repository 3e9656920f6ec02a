"""Write a decoder's passages, their right logits, and what its generation loop starts from."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from npubench.errors import CellError
from npubench.importers.text import open_text
from npubench.models.decoder import sizes, texts
from npubench.models.decoder.chat import Chat
from npubench.models.decoder.forward import extremes, forward
from npubench.models.decoder.generation import EMBEDDING_FILE, START_FILE
from npubench.models.decoder.weights import Weights, seeded, stored
from npubench.models.formats import read_head
from npubench.models.runtime import Array
from npubench.specs import WorkloadSpec
from npubench.store.labels import files_label
from npubench.store.records import Output, Workload
from npubench.worker import pulse, tensors
from npubench.worker.decoder import answers
from npubench.worker.jobs import PrepareJob

# The first takes an emulator minutes, and gives an agreement of 90% to within 3 points.
_TEST_TOKENS, _CALIBRATION_TOKENS = 400, 6144
# Weights are rounded on passages of this length.
_CALIBRATION_PASSAGE = 511
# Ranges are found on fewer tokens, in passages that fill the context: a key changes with position.
_RANGE_TOKENS, _MOST_RANGE_PASSAGES = 1500, 12
# The float model's time grows with the square of a passage.
_LONGEST_PASSAGE = 8191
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
    length, first = min(window.context - 1, _LONGEST_PASSAGE), weights.decoder.first_token
    wanted = job.max_samples if spec.inputs else min(job.max_samples, -(-_TEST_TOKENS // length))
    chat = Chat(spec) if spec.tokenizer else None
    tokens, inputs_from = _tokens(spec, chat, length * wanted, calibration=False)
    tested = _passages(tokens, length, wanted)
    tokens, calibration_from = _tokens(spec, chat, _CALIBRATION_TOKENS, calibration=True)
    calibration = _passages(
        tokens, _CALIBRATION_PASSAGE, _CALIBRATION_TOKENS // _CALIBRATION_PASSAGE
    )
    if chat and chat.has_template:
        # A template's special tokens reach values that no plain text does.
        spoken = np.concatenate([chat.prompt(turns) for turns in texts.own_conversations()])
        calibration = _passages(spoken, _CALIBRATION_PASSAGE, 2) + calibration
    wanted = min(-(-_RANGE_TOKENS // length), _MOST_RANGE_PASSAGES)
    ranges = [np.resize(p, length) for p in _passages(np.concatenate(calibration), length, wanted)]
    for index, passage in enumerate(pulse.each(tested)):
        judged = (run for run in window.runs(len(passage)) if run.is_judged)
        positions = np.concatenate([np.arange(run.first, run.end) for run in judged])
        right = forward(weights, np.insert(passage, 0, first), positions + 1)
        if not np.isfinite(right).all():
            raise CellError("failed", "The model gives NaN in float. Download its weights again.")
        tensors.save(job.folder, "inputs", index, [passage])
        tensors.save(job.folder, "reference", index, [right])
    for index, passage in enumerate(calibration):
        tensors.save(job.folder, "calibration", index, [passage])
    for index, passage in enumerate(ranges):
        tensors.save(job.folder, "ranges", index, [passage])
    _write_start(weights, ranges, job.folder)
    yield Workload(
        samples=len(tested),
        inputs_from=inputs_from,
        calibration_from=calibration_from,
        reference_from="numpy in float32",
        outputs=(Output(name="logits"),),
        shows_quality=chat is not None,
        answers=answers.of_float_model(weights, chat, window.context) if chat else {},
        remarks=tuple(_remarks(spec, 1 + len(tested[0]))),
    )


def _write_start(weights: Weights, passages: Sequence[Array], folder: Path) -> None:
    pulse.beat()
    seen = extremes(weights, np.insert(np.stack(passages), 0, weights.decoder.first_token, axis=1))
    np.save(folder / EMBEDDING_FILE, weights.embedding())
    np.savez(
        folder / START_FILE,
        first_entries=seen.first_entries,
        cache_scales=np.maximum(seen.peaks * _CACHE_HEADROOM / 127, np.finfo(np.float32).tiny),
        hidden_score=np.float32(-seen.score_span - _NEGLIGIBLE),
    )


def _passages(tokens: Array, length: int, most: int) -> list[Array]:
    return [tokens[piece] for piece in texts.spread(len(tokens), length, most)]


def _tokens(
    spec: WorkloadSpec, chat: Chat | None, wanted: int, *, calibration: bool
) -> tuple[Array, str]:
    """With where they came from. Of the user's own text, all are given."""
    if chat is None:
        rng = np.random.default_rng([spec.seed, calibration])
        return rng.integers(sizes.built(spec).vocabulary, size=wanted), f"seed {spec.seed}"
    files = spec.calibration if calibration else spec.inputs
    own = texts.own_calibration if calibration else texts.own_test
    tokens = chat.tokenizer.encode("\n\n".join(map(_read, files)) if files else own())
    source = files_label(files) or (texts.OWN_CALIBRATION if calibration else texts.OWN_TEST)
    least = max(sizes.window_of(spec).least_text if files else 0, _LEAST_TOKENS)
    if len(tokens) < least:
        raise CellError(
            "failed",
            f"The text of {source} is too short: it gives {len(tokens):,} of the {least:,} "
            "tokens that are needed. Give more text.",
        )
    return tokens if files else tokens[:wanted], source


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


def _remarks(spec: WorkloadSpec, judged: int) -> Iterator[str]:
    assert spec.decoder
    if judged < (context := sizes.window_of(spec).context):
        why = "the text is too short" if judged <= _LONGEST_PASSAGE else "more would take too long"
        yield f"Only the first {judged:,} of its {context:,} positions are judged, since {why}."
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
