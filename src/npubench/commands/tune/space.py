"""The set-ups that a search may try, as moves from the best one so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npubench.backends.backend import Backend

_PADS = ("32", "64")
# Making the weights constant changes the problem, so that is the user's choice.
_NEVER_SEARCHED = ("weights",)


@dataclass(frozen=True)
class Candidate:
    scheme: str
    mode: str
    params: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def changes(self) -> int:
        return len(self.params) + len(self.options)

    def value(self, axis: str) -> str | None:
        return {"scheme": self.scheme, "mode": self.mode, **self.params, **self.options}.get(axis)

    def sweep(self, base: Mapping[str, Any]) -> dict[str, Any]:
        own = {"schemes": self.scheme, "modes": self.mode, "options": dict(self.options)}
        return {**base, **own, "params": {**base.get("params", {}), **self.params}}


@dataclass(frozen=True)
class Space:
    schemes: Sequence[str]
    modes: Sequence[str]
    # A generator's `forms`, less those that the user fixed.
    forms: Mapping[str, int | tuple[str, ...]]
    backend: Backend

    @property
    def axes(self) -> list[str]:
        """In the order of their usual effect, so that a short budget goes to what matters."""
        words = [name for name, form in self.forms.items() if isinstance(form, tuple)]
        sizes = [name for name in self.forms if name not in words]
        ordered = ["scheme", *words, *self.backend.tuned_options, *sizes, "mode"]
        return [axis for axis in ordered if axis not in _NEVER_SEARCHED]

    def moves(self, axis: str, best: Candidate) -> Iterator[Candidate]:
        """`best` with each other value of one axis. A default is written by leaving it out."""
        if axis == "scheme":
            yield from (replace(best, scheme=scheme) for scheme in self.schemes)
        elif axis == "mode":
            yield from (replace(best, mode=mode) for mode in self.modes)
        elif axis in self.forms:
            form = self.forms[axis]
            for params in _choices(
                best.params, axis, form[1:] if isinstance(form, tuple) else _PADS
            ):
                yield replace(best, params=params)
        else:
            for options in _choices(best.options, axis, self.backend.tuned_options[axis]):
                yield replace(best, options=options)


def _choices(current: Mapping[str, str], name: str, values: Sequence[str]) -> list[dict[str, str]]:
    rest = {key: value for key, value in current.items() if key != name}
    return [rest, *(rest | {name: value} for value in values)]
