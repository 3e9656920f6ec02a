"""Tables name their functions, so that reading a table imports no runtime and no graph code."""

import pkgutil
from typing import Any


class Function(str):
    """A function's name, as MODULE:NAME. Give it to a worker, or call it to import and run it."""

    _first: tuple[object, ...] = ()

    def given(self, *first: object) -> "Function":
        """The same, with these as its first arguments when it is called."""
        bound = Function(self)
        bound._first = first
        return bound

    def __call__(self, *arguments: object) -> Any:
        return pkgutil.resolve_name(self)(*self._first, *arguments)
