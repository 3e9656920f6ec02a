"""A generated workload by name: one of the package's, or a user's own function."""

import ast
import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from npubench.config import limits
from npubench.errors import InputError, choose
from npubench.models.workloads.catalog import OPERATOR, WORKLOADS
from npubench.paths import names_function
from npubench.planning.operators import Operators
from npubench.planning.sweeps import Expanded
from npubench.planning.user_function import FileNames, arguments, read_function
from npubench.specs import UserFunction, Value, WorkloadSpec
from npubench.store import keys

SMALLER = "Use smaller sizes."
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Builtin:
    name: str

    @property
    def parameters(self) -> list[str]:
        return list(WORKLOADS[self.name].defaults)

    def parse(self, name: str, text: str) -> Value:
        return WORKLOADS[self.name].parse(name, text)

    def workloads(self, given: Mapping[str, Value]) -> Iterator[Expanded]:
        generator = WORKLOADS[self.name]
        params = generator.complete(given)
        elements, repeats = generator.extent(params)
        limit_size(elements)
        limits.require(repeats, limits.MOST_REPEATS, "its graph has {} parts", SMALLER)
        digest = keys.graph_digest(self.name, generator.defaults | params)
        yield Expanded(WorkloadSpec(name=self.name, params=params, digest=digest))


@dataclass(frozen=True)
class Own:
    function: UserFunction
    # The function's parameters. Each default gives the type of the values that it takes.
    defaults: Mapping[str, Any]

    @property
    def parameters(self) -> list[str]:
        return list(self.defaults)

    def parse(self, name: str, text: str) -> Value:
        kind = type(self.defaults[name])
        try:
            finite = ConfigDict(allow_inf_nan=False)
            return _value(TypeAdapter(kind, config=finite).validate_python(text))
        except ValidationError as error:
            message = f"{name} must be {_KINDS[kind]}, like its default, not '{text}'."
            raise InputError(message) from error

    def workloads(self, given: Mapping[str, Value]) -> Iterator[Expanded]:
        """Its size has no limit, since that is not known until it is built."""
        function = self.function
        params = {name: _value(default) for name, default in self.defaults.items()} | dict(given)
        digest = keys.graph_digest(keys.fingerprint(function.name, function.source), params)
        spec = WorkloadSpec(name=function.title, generator=function, params=params, digest=digest)
        yield Expanded(spec)


def find(
    text: str, beside: Path | None, names: FileNames | None = None
) -> Builtin | Operators | Own:
    """Raises InputError."""
    if not names_function(text):
        name = choose("workload", text, WORKLOADS)
        return Operators() if name == OPERATOR else Builtin(name)
    function = read_function(text, beside, names)
    takes = arguments(function)
    by_place = takes.posonlyargs + takes.args
    nodes = [*[None] * (len(by_place) - len(takes.defaults)), *takes.defaults, *takes.kw_defaults]
    defaults = {}
    for argument, node in zip([*by_place, *takes.kwonlyargs], nodes, strict=True):
        if node is None:
            example = f"{argument.arg}=64"
            raise InputError(f"give each parameter of {function.title} a default, as in {example}.")
        # One whose default is no plain value keeps that default, and is not the study's to set.
        with contextlib.suppress(ValueError, TypeError):
            if (
                type(value := ast.literal_eval(node)) in _KINDS
                and argument not in takes.posonlyargs
            ):
                defaults[argument.arg] = value
    return Own(function, defaults)


def limit_size(elements: int) -> None:
    limits.require(elements, limits.MOST_ELEMENTS, "its largest tensor has {} elements", SMALLER)


def _value(given: Any) -> Value:
    value: Value = json.dumps(given) if isinstance(given, bool | float) else given
    return value
