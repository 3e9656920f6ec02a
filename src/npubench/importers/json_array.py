"""Read a JSON array of any size, and say what is wrong with a JSON file that is damaged."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from npubench.errors import InputError

# What using a JSON value raises when it lacks a key, or has another type or size than expected.
_WRONG_SHAPE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
# C prints these, and JSON has no words for them.
_NO_NUMBER = re.compile(r"-?(nan|inf)")
_CHUNK, _LONGEST_ITEM = 1 << 16, 1 << 24
_BETWEEN = re.compile(r"[\s,]*")


@contextlib.contextmanager
def refusing_damage(file: str, item: str) -> Iterator[None]:
    """Raises InputError. The arguments are nouns, such as `the trace` and `an event`."""
    try:
        yield
    except InputError:
        raise
    except json.JSONDecodeError as error:
        message = f"{file} is cut off or invalid at line {error.lineno}. Copy it again."
        raise InputError(message) from error
    except _WRONG_SHAPE as error:
        raise InputError(f"{file} has {item} that can't be read ({error}).") from error


def items(file: TextIO) -> Iterator[Any]:
    """The array's items, one at a time, so that they fit in memory. EOFError if it is cut off."""
    decoder = json.JSONDecoder(strict=False)
    text = file.read(_CHUNK)
    position = text.find("[") + 1
    while True:
        position = between.end() if (between := _BETWEEN.match(text, position)) else position
        if text.startswith("]", position):
            return
        try:
            item, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if word := _NO_NUMBER.match(text, error.pos):
                raise ValueError(f"its number {word[0]} is invalid") from None
            rest = text[position:]
            more = file.read(max(_CHUNK, len(rest)))
            if not more or len(rest) > _LONGEST_ITEM:
                raise EOFError from None
            text, position = rest + more, 0
        else:
            yield item
