"""The kinds of expected trouble, and how they are put into words."""

import difflib
from collections.abc import Collection
from typing import Literal

from npubench.finding import Finding

FailedStatus = Literal["unsupported", "unavailable", "failed"]


class InputError(ValueError):
    """Bad input. It ends a command with status 2 and this message alone."""


class CellError(Exception):
    """Why a cell has no result. It becomes the cell's row, and the study goes on."""

    def __init__(
        self,
        status: FailedStatus,
        reason: str,
        *,
        transient: bool = False,
        finding: Finding | None = None,
    ) -> None:
        super().__init__(reason)
        self.status: FailedStatus = status
        # The cause lies outside the cell, so the next run tries again.
        self.transient = transient
        # The cause as data, where it is known. The reason is then only for the log.
        self.finding = finding


class StoppedError(Exception):
    """The run can't go on, through no fault of a cell's. This is never stored as a failure."""


def in_words(error: Exception) -> str:
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."


def unknown(what: str, word: str, choices: Collection[str]) -> str:
    """Say that `word` is none of `choices`, and name the nearest."""
    folded = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), folded, n=1, cutoff=0.45)
    hint = f" Did you mean '{folded[near[0]]}'?" if near else ""
    valid = f"Choose from: {', '.join(choices)}." if choices else "There are none to choose from."
    return f"unknown {what} '{word}'.{hint} {valid}"


def choose(what: str, word: str, choices: Collection[str]) -> str:
    """Return the choice that `word` spells, in any letter case."""
    for choice in choices:
        if choice.lower() == word.strip().lower():
            return choice
    raise InputError(unknown(what, word, choices))


def whole_number(what: str, text: str, least: int = 1) -> int:
    try:
        number = int(text)
    except ValueError:
        number = least - 1
    if number < least:
        raise InputError(f"{what} must be a whole number of {least} or more, not '{text}'.")
    return number
