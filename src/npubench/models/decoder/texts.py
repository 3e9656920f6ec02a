"""The passages that a decoder is tested and calibrated on, as tokens."""

import json
from collections.abc import Iterable
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from npubench.errors import CellError
from npubench.models.formats import read_head
from npubench.models.runtime import Array, failing_as

# A model is tested on Python's language reference, which every Python has, and calibrated on other
# kinds of text. Testing on the kind that it was calibrated on would flatter it.
OWN_TEST, OWN_CALIBRATION = "Python's language reference", "npubench's varied text"
_TOPICS = ("objects", "naming", "exceptions", "calls", "comparisons", "import", "function", "types")
# Tokenizing more would only take time.
_PIECE_CHARACTERS, _MOST_PIECES = 100_000, 10


def own_test() -> str:
    paragraphs = "\n\n".join(topics[name] for name in _TOPICS).split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def own_calibration() -> str:
    """Stories, news, science, code and more, in several languages. A language model wrote it."""
    return Path(__file__).with_name("calibration.txt").read_text("utf-8")


def own_conversations() -> list[list[str]]:
    """Likewise. In each, the user and the assistant take turns."""
    return list(json.loads(Path(__file__).with_name("conversations.json").read_bytes()))


class Tokenizer:
    def __init__(self, file: Path, vocabulary: int) -> None:
        try:
            import tokenizers
        except ImportError as error:
            raise CellError(
                "unavailable",
                'A text needs the llm extra. Run `pip install ".[llm]"` in the npubench checkout.',
                transient=True,
            ) from error
        read_head(file)
        self._name, self._vocabulary = file.name, vocabulary
        self._failure = f"{file.name} can't be used: {{cause}}. Download it again."
        with failing_as("failed", self._failure):
            # The file may store the truncation and padding that the model was trained with.
            settings = json.loads(file.read_bytes()) | {"truncation": None, "padding": None}
            self._added = {t["content"]: t["id"] for t in settings.get("added_tokens") or ()}
            loaded = tokenizers.Tokenizer.from_str(json.dumps(settings))
            # From 1.0 on it must be compiled. transformers holds the package below that.
            self._ready = loaded.compile() if hasattr(loaded, "compile") else loaded

    def encode(self, text: str) -> Array:
        text = "".join(text[piece] for piece in spread(len(text), _PIECE_CHARACTERS, _MOST_PIECES))
        with failing_as("failed", self._failure):
            tokens = np.array(self._ready.encode(text, add_special_tokens=False).ids, np.int64)
        if tokens.max(initial=0) >= self._vocabulary:
            raise CellError(
                "failed",
                f"{self._name} gives the token {tokens.max():,}, but the model has only "
                f"{self._vocabulary:,}. Give the model's own tokenizer.",
            )
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        return str(self._ready.decode(list(map(int, tokens))))

    def id_of(self, special: str) -> int | None:
        return self._added.get(special)


def spread(total: int, length: int, most: int) -> list[slice]:
    """Pieces that cover a sequence, or that lie evenly from its start to its end if it is longer.

    Only the last may be shorter than `length`.
    """
    step = max(length, (total - length) // max(most - 1, 1))
    return [slice(start, start + length) for start in range(0, total, step)[:most]]
