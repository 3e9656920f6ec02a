"""A short statement, and the sentences that support it."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    # It makes sense alone, and says how its numbers are known: the terminal may show only this.
    lead: str
    text: str = ""


def point(lead: str, *support: str | Iterable[str]) -> Point:
    parts = ([texts] if isinstance(texts, str) else texts for texts in support)
    return Point(lead, " ".join(text for part in parts for text in part if text))
