"""The passages that a decoder is tested and calibrated on, as tokens."""

import json
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from npubench.errors import CellError
from npubench.models.formats import read_head
from npubench.models.runtime import Array, failing_as

# Chapters of Python's language reference, which every Python has: real prose, with no download.
OWN_SOURCE = "Python's language reference"
_TEST_TOPICS = ("objects", "naming", "exceptions", "calls", "comparisons")
_CALIBRATION_TOPICS = ("import", "function", "assignment")
# Tokenizing more would only take time.
_PIECE_CHARACTERS, _MOST_PIECES = 100_000, 10


def own_text(*, calibration: bool) -> str:
    names = _CALIBRATION_TOPICS if calibration else _TEST_TOPICS
    paragraphs = "\n\n".join(topics[name] for name in names).split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def tokenized(text: str, tokenizer: Path, vocabulary: int) -> Array:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        raise CellError(
            "unavailable",
            'A text needs the llm extra. Run `pip install ".[llm]"` in the npubench checkout.',
            transient=True,
        ) from error
    read_head(tokenizer)
    text = "".join(text[piece] for piece in spread(len(text), _PIECE_CHARACTERS, _MOST_PIECES))
    with failing_as("failed", f"{tokenizer.name} can't be used: {{cause}}. Download it again."):
        # The file may store the truncation and padding that the model was trained with.
        settings = json.loads(tokenizer.read_bytes()) | {"truncation": None, "padding": None}
        loaded = Tokenizer.from_str(json.dumps(settings))
        # From 1.0 on it must be compiled. transformers holds the package below that.
        ready = loaded.compile() if hasattr(loaded, "compile") else loaded
        encoded = ready.encode(text, add_special_tokens=False)
    tokens = np.array(encoded.ids, np.int64)
    if tokens.max(initial=0) >= vocabulary:
        raise CellError(
            "failed",
            f"{tokenizer.name} gives the token {tokens.max():,}, but the model has only "
            f"{vocabulary:,}. Give the model's own tokenizer.",
        )
    return tokens


def spread(total: int, length: int, most: int) -> list[slice]:
    """Pieces that cover a sequence, or that lie evenly from its start to its end if it is longer.

    Only the last may be shorter than `length`.
    """
    step = max(length, (total - length) // max(most - 1, 1))
    return [slice(start, start + length) for start in range(0, total, step)[:most]]
