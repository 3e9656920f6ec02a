"""The operators and their cases, from cases.toml. Planning reads this: no graph code."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npubench.errors import choose

# The case that gives an operator its status.
PLAIN = "plain"
# The names of onnx's own tests begin so.
TEST = "test_"
# What a case may change in the graph or the values that it starts from. changes.py makes each.
CHANGES = (
    *("float32", "float16", "float64", "bool", "int32", "int64_large", "int64_huge"),
    *("centred", "no_ties", "minus_zero", "tiny", "huge", "all_live", "one_live"),
)
# Why an operator doesn't count, as kinds of finding.
RANDOM, OPEN_SHAPE, NO_TENSORS = "scope.random", "scope.shape", "scope.no_tensors"
_RUNTIME_DOMAIN = "com.microsoft."


@dataclass(frozen=True)
class Case:
    # One of onnx's tests, by default the operator's first. Or else a graph's inputs and its nodes.
    test: str = ""
    written: tuple[str, ...] = ()
    # For a test: the positions of the node's live inputs, if they are more than the usual one.
    live: tuple[int, ...] = ()
    changes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Operator:
    """cases.toml explains the fields."""

    name: str
    plain: str = ""
    cases: str = ""
    live: tuple[int, ...] = ()
    written: Mapping[str, list[str]] = field(default_factory=dict)
    floats: bool = True
    standard: bool = True
    out_of_scope: str = ""

    @property
    def case_names(self) -> list[str]:
        return list(dict.fromkeys([PLAIN, *self.cases.split(), *self.written]))

    def case(self, name: str) -> Case:
        """From words joined by +, as in `test_pow_bcast_scalar+minus_zero`. Raises InputError."""
        words = name.split("+")
        if words[0] in (PLAIN, *CHANGES):
            start = self.plain or (PLAIN if PLAIN in self.written else "")
            words = [*start.split("+"), *(word for word in words if word != PLAIN)]
        start, *changes = words
        if start in self.written:
            case = Case(written=tuple(self.written[start]))
        elif start and not start.startswith(TEST):
            known = dict.fromkeys([*self.case_names, *CHANGES])
            return self.case("+".join([choose(f"case of {self.name}", start, known), *changes]))
        else:
            case = Case(test=start, live=tuple(self.live))
        chosen = tuple(choose("change", word, CHANGES) for word in changes)
        return Case(case.test, case.written, case.live, chosen)


@functools.cache
def listed() -> dict[str, Operator]:
    """Those about which the table has something to say."""
    table = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
    scopes = (RANDOM, OPEN_SHAPE, NO_TENSORS)
    outside = {name: why for why in scopes for name in table["out_of_scope"][why].split()}
    entries = {name: {} for name in outside} | table["onnx"]
    for name, entry in table["runtime"].items():
        entries[_RUNTIME_DOMAIN + name] = entry | {"standard": False}
    return {
        name: Operator(name, **entry, out_of_scope=outside.get(name, ""))
        for name, entry in entries.items()
    }


def operator_of(name: str) -> Operator:
    return listed().get(name) or Operator(name)
