"""A study file as plain text values, each remembering the line that it came from."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from npubench.config import limits
from npubench.config.yaml_tree import Key, Tree, folded
from npubench.errors import InputError
from npubench.paths import STUDY_FILE

__all__ = ["Document", "Key", "from_values", "layered", "read_document", "without_empty"]


@dataclass(frozen=True)
class Document:
    data: dict[str, Any]
    places: dict[Key, str] = field(default_factory=dict)
    # The study file that a relative path is looked for beside.
    file: Path | None = None

    def error(self, key: Key, message: str) -> InputError:
        starts = (folded(key[:n]) for n in range(len(key), -1, -1))
        known = next((start for start in starts if start in self.places), None)
        if known is None:
            return InputError(message)
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
        return InputError(": ".join(filter(None, (self.places[known], path.lstrip("."), message))))

    @contextlib.contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Add the file, line and key to any InputError raised inside."""
        try:
            yield
        except InputError as error:
            raise self.error(key, str(error)) from error

    def overridden_by(self, other: "Document") -> "Document":
        """Merge as Snakemake does: mappings key by key, and anything else whole."""
        return Document(
            _merged(self.data, other.data), self.places | other.places, other.file or self.file
        )


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MOST_STUDY_BYTES + 1)
        if len(content) > limits.MOST_STUDY_BYTES:
            raise InputError(
                f"{path}: is over {limits.MOST_STUDY_BYTES:,} bytes, so it is no study."
            )
        tree = Tree(content, path)
        return Document(tree.data, tree.places, path)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        cure = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{cure}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


def layered(layers: Sequence[Document]) -> Document:
    """Each overrides those before it, and config.yaml too unless one is a whole study."""
    whole = any(key.lower() == "sweeps" for layer in layers for key in layer.data)
    named = any(layer.file for layer in layers)
    if not whole and (Path(STUDY_FILE).exists() or not named):
        layers = [read_document(Path(STUDY_FILE)), *layers]
    return functools.reduce(Document.overridden_by, layers)


def from_values(values: Mapping[str, Any], place: str | None = None) -> Document:
    """Settings from a command line, or from another workflow."""

    def text(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): text(item) for key, item in value.items() if item is not None}
        return [text(item) for item in value] if isinstance(value, list | tuple) else str(value)

    return Document(text(values), {(str(key).lower(),): place for key in values} if place else {})


def without_empty(value: Any) -> Any:
    """Settings with the unset and empty ones left out."""
    if isinstance(value, list):
        return [without_empty(item) for item in value]
    if isinstance(value, dict):
        kept = {key: without_empty(item) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item not in (None, [], {})}
    return value


def _merged(base: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    merged, spelling = dict(base), {key.lower(): key for key in base}
    for key, value in other.items():
        under = merged.pop(spelling.get(key.lower(), key), None)
        both = isinstance(value, dict) and isinstance(under, dict)
        merged[key] = _merged(under, value) if both else value
    return merged
