"""Read a task's answer from a model's outputs, and compare it with the float model's.

Each function takes one sample's outputs from both, without their batch axis, and its notes.
"""

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npubench import tasks
from npubench.models.runtime import Array
from npubench.store.notes import Notes

Outputs = Mapping[str, Array]

# A near tie: the float model prefers its own answer to the other by less than 60 to 40.
NEAR_TIE = math.log(60 / 40)
# As in transformers' pipelines: the longest answer in tokens, and the least score of a box.
_LONGEST_ANSWER, _LEAST_BOX_SCORE = 15, 0.5
_LEAST_OVERLAP = 0.5


@dataclass(frozen=True, kw_only=True)
class Key:
    """What a model's outputs mean."""

    # By their number: the classes, the tags, or the letters of a transcript.
    labels: Mapping[str, str] = field(default_factory=dict)
    multi_label: bool = False
    pooling: str = "mean"
    # The samples along each output's first axis.
    batch: int = 1
    # Whether the model ends in a sigmoid or a softmax of its own.
    squashed: bool = False

    def label(self, number: Any) -> str:
        return self.labels.get(str(number), f"class {number}")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One sample's share of a tally."""

    same: float
    total: float
    near_ties: float = 0
    # How far its answer is from becoming another. The least are the closest calls.
    margin: float = math.inf
    expected: str = ""
    actual: str = ""
    # Against its label: how many units it has right, how many the float model has, and of how many.
    labelled: tuple[float, float, float] | None = None
    # For a reranker: its score, and the float model's.
    scores: tuple[float, float] = (0, 0)


def _classification(actual: Outputs, expected: Outputs, notes: Notes, key: Key) -> Outcome:
    sides = [_vector(_output(side, "logits")) for side in (actual, expected)]
    if key.multi_label or len(sides[1]) == 1:
        got, right = map(_log_odds, sides) if key.squashed else sides
        chosen = [set(np.flatnonzero(side > 0).tolist()) for side in (got, right)]
        gap, margin = abs(right[list(chosen[0] ^ chosen[1])]).max(initial=0), abs(got).min()
        words = [", ".join(map(key.label, sorted(own))) or "no label" for own in chosen]
        named = [_classes_called(name, key, len(right)) for name in notes["label"].split(";")]
        known = set().union(*named) if key.multi_label and all(named) else set()
        labelled = (chosen[0] == known, chosen[1] == known, 1) if known else None
    else:
        got, right = _as_logits(*sides)
        chosen = [{int(side.argmax())} for side in (got, right)]
        gap, margin = _gaps(got, right).item(), _margin(got)
        words = [
            f"{key.label(side.argmax()).partition(',')[0]} ({_softmax(side).max():.0%})"
            for side in (got, right)
        ]
        known = _classes_called(notes["label"], key, len(right))
        labelled = (chosen[0] <= known, chosen[1] <= known, 1) if known else None
    return _outcome(chosen[0] == chosen[1], 1, gap, margin, words, labelled)


def _entities(actual: Outputs, expected: Outputs, notes: Notes, key: Key) -> Outcome:
    """A word has the tag of its first token."""
    words = [list(own) for _, own in itertools.groupby(notes["tokens"], lambda token: token[1])]
    firsts = [word[0][0] for word in words]
    got, right = (_rows(_output(side, "logits"))[firsts] for side in (actual, expected))

    def entities(logits: Array) -> list[tuple[int, int, str]]:
        listed: list[tuple[int, int, str]] = []
        before = "O"
        for word, tag in zip(words, map(key.label, logits.argmax(axis=1)), strict=True):
            kind = re.sub("^[BIESLU]-", "", tag)
            goes_on = kind == before and not re.match("[BSU]-", tag)
            if kind != "O":
                listed.append((listed.pop()[0] if goes_on else word[0][2], word[-1][3], kind))
            before = kind
        return listed

    sides, text = [entities(got), entities(right)], notes["pair"] or notes["text"]
    shown = [", ".join(f"{text[a:b]} ({kind})" for a, b, kind in own) or "none" for own in sides]
    same, gap = len({*sides[0]} & {*sides[1]}), _gaps(got, right).max(initial=0)
    return _outcome(same, max(map(len, sides)), gap, _margin(got), shown)


def _answer_span(actual: Outputs, expected: Outputs, notes: Notes, _: Key) -> Outcome:
    if not (tokens := notes["tokens"]):
        return Outcome(same=0, total=0)
    positions, text = [token[0] for token in tokens], notes["pair"] or notes["text"]
    firsts, lasts = np.triu_indices(len(tokens))
    firsts, lasts = (ends[lasts - firsts < _LONGEST_ANSWER] for ends in (firsts, lasts))
    got, right = (
        _vector(_output(side, "start_logits"))[positions][firsts]
        + _vector(_output(side, "end_logits", 1))[positions][lasts]
        for side in (actual, expected)
    )
    best = [side.argmax() for side in (got, right)]
    answers = [text[tokens[firsts[span]][2] : tokens[lasts[span]][3]] for span in best]
    # SQuAD's exact match ignores case, punctuation and articles.
    own, theirs, label = (
        [word for word in _words(answer) if word not in ("a", "an", "the")]
        for answer in (*answers, notes["label"])
    )
    labelled = (own == label, theirs == label, 1) if notes["label"] else None
    gap = _gaps(got, right).item()
    return _outcome(answers[0] == answers[1], 1, gap, _margin(got), answers, labelled)


def _embedding(actual: Outputs, expected: Outputs, notes: Notes, key: Key) -> Outcome:
    def pooled(outputs: Outputs) -> Array:
        # An image model's own pooling comes with its norm. A text model's pooler is not used.
        own = "sentence_embedding" if notes["text"] else "pooler_output"
        states = np.squeeze(_output(outputs, own if own in outputs else "last_hidden_state"))
        if states.ndim != 2:
            return np.asarray(states.reshape(len(states), -1).mean(axis=1))
        shown = notes.get("shown") if notes["text"] else None
        states = states[shown or slice(None)]
        ways = {"cls": states[0], "last": states[-1], "max": states.max(axis=0)}
        chosen = (ways[way] for way in ways if way in key.pooling)
        return np.asarray(next(chosen, states.mean(axis=0)))

    got, right = pooled(actual), pooled(expected)
    cosine = min(float(got @ right / (np.linalg.norm(got) * np.linalg.norm(right) or 1)), 1)
    return Outcome(same=cosine, total=1, margin=cosine, actual=f"cosine {cosine:.4f}")


def _relevance(actual: Outputs, expected: Outputs, *_: object) -> Outcome:
    """Only the scores. `ranked` compares them with those of the other samples."""
    got, right = (_vector(_output(side, "logits")) for side in (actual, expected))
    own, theirs = (side[-1] - side[0] if len(side) > 1 else side[0] for side in (got, right))
    return Outcome(same=0, total=0, scores=(own, theirs))


def ranked(outcomes: Sequence[Outcome], queries: Sequence[str], key: Key) -> list[Outcome]:
    """Each pair with one query counts half for both. If few share a query, every pair does."""
    _, groups, sizes = np.unique(queries, return_inverse=True, return_counts=True)
    if np.mean(sizes[groups] > 1) < 0.5:
        groups = np.zeros_like(groups)
    got, right = np.array([outcome.scores for outcome in outcomes]).T
    if key.squashed and right.min() >= 0:
        got, right = _log_odds(got), _log_odds(right)
    results = []
    for index, outcome in enumerate(outcomes):
        # Where the float model has no preference, there is no order to keep.
        rivals = (groups == groups[index]) & (right != right[index])
        ahead, should_be = got[rivals] - got[index], right[rivals] - right[index]
        kept, is_close = ahead * should_be > 0, (abs(should_be) < NEAR_TIE) & np.isfinite(ahead)
        results.append(
            Outcome(
                same=kept.sum() / 2,
                total=rivals.sum() / 2,
                near_ties=(~kept & is_close).sum() / 2,
                margin=abs(ahead).min(initial=math.inf),
                expected=f"rank {(should_be > 0).sum() + 1} (score {outcome.scores[1]:.4g})",
                actual=f"rank {(ahead > 0).sum() + 1} (score {outcome.scores[0]:.4g})",
            )
        )
    return results


def _detection(actual: Outputs, expected: Outputs, _: Notes, key: Key) -> Outcome:
    """A box is matched by one of the same class that overlaps it enough."""

    def candidates(outputs: Outputs) -> tuple[Array, Array]:
        """Each query's log odds of each class, and its box as a centre and a size."""
        logits, boxes = _rows(_output(outputs, "logits")), _rows(_output(outputs, "pred_boxes", 1))
        # DETR's last class is "no object". Later detectors have a sigmoid for each class.
        has_background = logits.shape[1] != len(key.labels)
        return _log_odds(_softmax(logits)[:, :-1]) if has_background else logits, boxes

    (got, own_boxes), (right, right_boxes) = candidates(actual), candidates(expected)
    least, overlap = _log_odds(np.array(_LEAST_BOX_SCORE)), _overlaps(own_boxes, right_boxes)
    sides = [np.argwhere(side > least).tolist() for side in (got, right)]
    extra, lost = map(list, sides)
    pairs = ((a, b) for a, b in itertools.product(*sides) if a[1] == b[1])
    for own, theirs in sorted(pairs, key=lambda pair: -overlap[pair[0][0], pair[1][0]]):
        if own in extra and theirs in lost and overlap[own[0], theirs[0]] >= _LEAST_OVERLAP:
            extra.remove(own)
            lost.remove(theirs)
    same, gaps = len(sides[1]) - len(lost), [right[query, kind] - least for query, kind in lost]
    for query, kind in extra:
        # The float model's best box there, among those that it didn't report.
        there = (overlap[query] >= _LEAST_OVERLAP) & (right[:, kind] <= least)
        gaps.append(least - right[there, kind].max(initial=-math.inf))
    words = [
        ", ".join(f"{key.label(k)} ({1 / (1 + np.exp(-side[q, k])):.0%})" for q, k in own) or "none"
        for own, side in zip(sides, (got, right), strict=True)
    ]
    margin = abs(got - least).min()
    return _outcome(same, max(map(len, sides)), max(gaps, default=0), margin, words)


def _transcript(actual: Outputs, expected: Outputs, notes: Notes, key: Key) -> Outcome:
    """CTC's greedy reading: each frame's likeliest letter, with repeats merged."""
    got, right = (_rows(_output(side, "logits")) for side in (actual, expected))
    own, theirs = (
        "".join(key.labels.get(str(n), "") for n, _ in itertools.groupby(s.argmax(axis=1))).split()
        for s in (got, right)
    )
    texts, labelled = [" ".join(own), " ".join(theirs)], None
    # A transcript also holds the words that were cut off.
    if (label := _words(notes["label"])) and not notes.get("cut"):
        wrong = [_edit_distance(_words(text), label) for text in texts]
        labelled = len(label) - wrong[0], len(label) - wrong[1], len(label)
    same, gap = len(theirs) - _edit_distance(own, theirs), _gaps(got, right).max()
    return _outcome(same, len(theirs), gap, _margin(got), texts, labelled)


MEASURES: dict[str, Callable[[Outputs, Outputs, Notes, Key], Outcome]] = {
    tasks.CLASSIFICATION: _classification,
    tasks.ENTITIES: _entities,
    tasks.SPANS: _answer_span,
    tasks.EMBEDDING: _embedding,
    tasks.RERANKING: _relevance,
    tasks.DETECTION: _detection,
    tasks.SPEECH: _transcript,
}


def _outcome(
    same: float,
    total: int,
    gap: float,
    margin: float,
    words: Sequence[str],
    labelled: tuple[float, float, float] | None = None,
) -> Outcome:
    """`gap` is how strongly the float model prefers its own answer, wherever the two differ."""
    return Outcome(
        same=float(same),
        total=total,
        near_ties=total - same if gap < NEAR_TIE else 0,
        margin=margin,
        actual=words[0],
        expected=words[1],
        labelled=labelled,
    )


def _output(outputs: Outputs, name: str, position: int = 0) -> Array:
    return outputs[name] if name in outputs else list(outputs.values())[position]


def _vector(values: Array) -> Array:
    """Raises ValueError for an output with more axes, which is of another task."""
    return values.reshape(max(values.shape, default=1))


def _rows(values: Array) -> Array:
    return values.reshape(values.shape[-2], values.shape[-1])


def _as_logits(got: Array, right: Array) -> tuple[Array, Array]:
    """A model may end in its own softmax."""
    if right.min() >= 0 and math.isclose(right.sum(), 1, abs_tol=0.01):
        return np.log(got.clip(1e-30)), np.log(right.clip(1e-30))
    return got, right


def _log_odds(probabilities: Array) -> Array:
    bounded = probabilities.clip(1e-12, 1 - 1e-12)
    return np.asarray(np.log(bounded / (1 - bounded)))


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _gaps(got: Array, right: Array) -> Array:
    """How far the float model's best class is ahead of the one that was chosen, for each row."""
    chosen = np.take_along_axis(right, got.argmax(axis=-1, keepdims=True), axis=-1)
    return np.asarray(right.max(axis=-1, keepdims=True) - chosen)


def _margin(logits: Array) -> float:
    return float(np.diff(np.sort(logits)[..., -2:]).min(initial=math.inf))


def _classes_called(label: str, key: Key, count: int) -> set[int]:
    """A label is a class's name, one of its synonyms, or its number."""

    def plain(name: str) -> str:
        return " ".join(re.split(r"[\s_-]+", name.strip().casefold()))

    if not (wanted := plain(label)):
        return set()
    named = {
        int(number)
        for number, names in key.labels.items()
        if wanted in map(plain, [names, *names.split(",")])
    }
    # A spreadsheet may write 1 as 1.0.
    number = re.fullmatch(r"(\d{1,9})(\.0+)?", label)
    return named or ({int(number[1])} if number and int(number[1]) < count else set())


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.casefold().replace("\u2019", "'"))


def _edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    costs = list(range(len(second) + 1))
    for row, word in enumerate(first, 1):
        above, costs = costs, [row]
        for column, other in enumerate(second):
            costs.append(min(above[column] + (word != other), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


def _overlaps(first: Array, second: Array) -> Array:
    """Intersection over union, for each box of the first with each of the second."""
    own, other = first[:, np.newaxis], second[np.newaxis]
    low = np.maximum(*(box[..., :2] - box[..., 2:] / 2 for box in (own, other)))
    high = np.minimum(*(box[..., :2] + box[..., 2:] / 2 for box in (own, other)))
    shared = (high - low).clip(0).prod(axis=-1)
    return np.asarray(shared / (own[..., 2:].prod(-1) + other[..., 2:].prod(-1) - shared + 1e-12))
