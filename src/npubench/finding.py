"""What npubench finds out about a cell, as data. Workers store these, and programs act on them.

A finding holds no sentence of ours. analysis/wording/ puts it into words when the report is made,
so that a better sentence reaches old rows too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Remedy:
    """One change to a study, in the study's own keys. planning/remedies.py applies it."""

    key: Literal[
        "rewrites", "schemes", "outputs", "pin", "bound", "after", "params", "options", "accuracy"
    ]
    value: str | tuple[str, ...] | dict[str, str | float]


@dataclass(frozen=True)
class Finding:
    # A key of analysis/wording/. What follows a dot tells apart the findings of one topic.
    kind: str
    values: dict[str, str | bool | int | float | tuple[str, ...] | None] = field(
        default_factory=dict
    )
    # Alternatives: any one of them may be enough.
    remedies: tuple[Remedy, ...] = ()
    # The findings that lie behind this one. Their remedies are its remedies too.
    causes: tuple["Finding", ...] = ()

    @staticmethod
    def of(kind: str, /, *parts: "Remedy | Finding", **values: Any) -> "Finding":
        return Finding(kind).having(*parts, **values)

    def having(self, /, *parts: "Remedy | Finding", **values: Any) -> "Finding":
        """The same, with more remedies, causes or values."""
        remedies = (*self.remedies, *(part for part in parts if isinstance(part, Remedy)))
        causes = (*self.causes, *(part for part in parts if isinstance(part, Finding)))
        return Finding(self.kind, self.values | values, remedies, causes)

    def get(self, name: str) -> Any:
        """None if it has no such value. One from an export may be of any of the types."""
        return self.values.get(name)

    @property
    def topic(self) -> str:
        """What users see as its kind."""
        return self.kind.partition(".")[0]

    def walk(self) -> Iterator["Finding"]:
        """Itself, and all that lies behind it."""
        yield self
        for cause in self.causes:
            yield from cause.walk()
