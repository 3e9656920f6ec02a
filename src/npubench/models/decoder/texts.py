"""The passages that a decoder is tested and calibrated on, as tokens."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from npubench.errors import CellError
from npubench.models.runtime import Array, failing_as

# Chapters of Python's language reference, which every Python has: real prose, with no download.
OWN_SOURCE = "Python's language reference"
_TEST_TOPICS = ("objects", "naming", "exceptions", "calls", "comparisons")
_CALIBRATION_TOPICS = ("import", "function", "assignment")
# Tokenizing more would only take time.
_MOST_CHARACTERS = 1_000_000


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
    with failing_as("failed", f"{tokenizer.name} can't be used: {{cause}}. Download it again."):
        compiled = Tokenizer.from_file(str(tokenizer)).compile()
        encoded = compiled.encode(text[:_MOST_CHARACTERS], add_special_tokens=False)
    tokens = np.array(encoded.ids, np.int64)
    if tokens.max(initial=0) >= vocabulary:
        raise CellError(
            "failed",
            f"{tokenizer.name} gives the token {tokens.max():,}, but the model has only "
            f"{vocabulary:,}. Give the model's own tokenizer.",
        )
    return tokens


def passages(tokens: Array, length: int, most: int) -> list[Array]:
    """Only the first may be shorter than `length`."""
    count = min(max(len(tokens) // length, 1), most)
    return [tokens[index * length : (index + 1) * length] for index in range(count)]
