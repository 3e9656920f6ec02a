"""The schemes that a study's sweeps may name: the presets, and its own entries and functions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from npubench.config import limits
from npubench.config.document import Document, Key
from npubench.config.schema import Config, SchemeEntry, Sweep, points
from npubench.errors import choose
from npubench.models.schemes.catalog import AUTO, SCHEMES, WORDS, require_possible, shown
from npubench.models.workloads.catalog import OPERATOR
from npubench.paths import names_function
from npubench.planning.user_function import FileNames, read_transform
from npubench.specs import Scheme

# A scheme's name in the results, and its definition unless it is a preset.
Named = tuple[str, Scheme | None]


def known_schemes(config: Config, document: Document) -> dict[str, list[Named]]:
    """A name of the study's own stands for each combination of its fields."""
    known: dict[str, list[Named]] = {name: [(name, None)] for name in SCHEMES}
    for index, entry in enumerate(config.schemes or ()):
        if (name := entry.name.strip()).lower() in map(str.lower, known):
            message = f"there already is a scheme called '{name}'. Give this one another `name`."
            raise document.error(("schemes", index, "name"), message)
        known[name] = _variants(name, entry, document, ("schemes", index))
    return known


def schemes_of(
    sweep: Sweep, known: Mapping[str, list[Named]], beside: Path | None, names: FileNames
) -> list[Named]:
    """Raises InputError."""
    schemes: list[Named] = []
    any_type = sweep.model or OPERATOR in map(str.lower, sweep.workload or ())
    for text in sweep.schemes or ["as_is" if any_type else "fp32"]:
        if text in known or not names_function(text):
            schemes += known[choose("scheme", text, known)]
        else:
            function = read_transform(text, beside, names, "model", "samples")
            schemes.append((function.title, replace(SCHEMES["as_is"], function=function)))
    return schemes


def _variants(name: str, entry: SchemeEntry, document: Document, key: Key) -> list[Named]:
    with document.at(*key, "base"):
        base = SCHEMES[
            choose("scheme", entry.base, [preset for preset in SCHEMES if preset != "as_is"])
        ]
    axes: dict[str, list[Any]] = {}
    for field, values in entry.model_dump(exclude={"name", "base"}, exclude_none=True).items():
        with document.at(*key, field):
            axes[field] = list(dict.fromkeys(_value(field, value) for value in values))
    schemes: list[Named] = []
    with document.at(*key):
        count = math.prod(map(len, axes.values()))
        limits.require(count, limits.MOST_CELLS, "its fields make {} schemes", "List fewer.")
        for point in points(axes):
            scheme = replace(base, **point)
            if scheme.activations in ("fp32", "fp16") and not scheme.block_size:
                scheme = replace(scheme, weights=point.get("weights", scheme.activations))
            require_possible(scheme)
            words = (f"{field}={shown(v)}" for field, v in point.items() if len(axes[field]) > 1)
            schemes.append((" ".join([name, *words]), scheme))
    return schemes


def _value(field: str, given: Any) -> Any:
    if field in WORDS:
        return choose(f"value of {field}", given, WORDS[field])
    if isinstance(given, list):
        return tuple(AUTO if word.lower() == AUTO else word for word in given)
    return given
