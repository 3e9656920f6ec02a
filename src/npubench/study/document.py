"""A study file as plain text values, each remembering the line that it came from."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from npubench.errors import InputError

Key = tuple[str | int, ...]
_MOST_VALUES = 200_000


@dataclass(frozen=True)
class Document:
    data: dict[str, Any]
    places: dict[Key, str] = field(default_factory=dict)
    # The study file that a relative path is looked for beside.
    file: Path | None = None

    def error(self, key: Key, message: str) -> InputError:
        known = next((key[:n] for n in range(len(key), -1, -1) if key[:n] in self.places), None)
        if known is None:
            return InputError(message)
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
        return InputError(": ".join(filter(None, (self.places[known], path.lstrip("."), message))))

    @contextlib.contextmanager
    def at(self, *key: str | int) -> Iterator[None]:
        """Add the file, line and key to any InputError raised inside."""
        try:
            yield
        except InputError as error:
            raise self.error(key, str(error)) from error

    def overridden_by(self, other: "Document") -> "Document":
        """As Snakemake merges: mappings key by key, and anything else whole."""
        return Document(
            _merged(self.data, other.data), self.places | other.places, other.file or self.file
        )


def read_document(path: Path) -> Document:
    try:
        # From bytes, PyYAML itself recognises a BOM and UTF-16.
        return _parse(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}.") from error
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f", line {mark.line + 1}" if mark else ""
        cure = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.{cure}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path}: is nested too deeply, or an alias holds itself.") from error


def from_values(values: Mapping[str, Any], place: str | None = None) -> Document:
    """Settings from a command line, or from another workflow."""

    def text(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(key): text(item) for key, item in value.items() if item is not None}
        return [text(item) for item in value] if isinstance(value, list | tuple) else str(value)

    return Document(text(values), {(key,): place for key in values} if place else {})


def _parse(content: bytes, path: Path) -> Document:
    loader = yaml.SafeLoader(content)
    places: dict[Key, str] = {(): str(path)}

    def place(node: yaml.Node) -> str:
        return f"{path}, line {node.start_mark.line + 1}"

    checked: set[yaml.Node] = set()

    def refuse_twice(node: yaml.MappingNode) -> None:
        seen = set()
        for name, _ in node.value if node not in checked else ():
            if str(name.value) in seen:
                raise InputError(f"{place(name)}: '{name.value}' is given twice. Keep one.")
            seen.add(str(name.value))
        checked.add(node)

    # Scalars stay text, or YAML would turn `no` into False and `010` into 8.
    def value(node: yaml.Node, key: Key) -> Any:
        if len(places) > _MOST_VALUES:
            raise InputError(f"{path}: holds more than {_MOST_VALUES:,} values.")
        places.setdefault(key, place(node))
        if isinstance(node, yaml.MappingNode):
            refuse_twice(node)
            loader.flatten_mapping(node)
            entries = [(k, v) for k, v in node.value if not v.tag.endswith(":null")]
            places.update({(*key, str(k.value)): place(k) for k, _ in entries})
            return {str(k.value): value(v, (*key, str(k.value))) for k, v in entries}
        if isinstance(node, yaml.SequenceNode):
            return [value(item, (*key, index)) for index, item in enumerate(node.value)]
        return node.value

    root = loader.get_single_node()
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: holds no study. `npubench init` writes one to start from.")
    return Document(value(root, ()), places, path)


def _merged(base: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    both = {
        key: _merged(base[key], value)
        for key, value in other.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | other | both
