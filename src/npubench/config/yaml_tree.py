"""YAML as people type it, turned into plain text values within stated bounds."""

import re
from pathlib import Path
from typing import Any

import yaml

from npubench.config.limits import MOST_DEPTH, MOST_VALUES
from npubench.errors import InputError

Key = tuple[str | int, ...]
_MERGE = "tag:yaml.org,2002:merge"
# Where every backslash belongs to one of the escapes that a program would write.
_ESCAPED = re.compile(r'(?:[^\\]|\\["\\/]|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\x[0-9A-F]{2})*')


class _Loader(yaml.SafeLoader):
    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        r"""Take "C:\new\a.onnx" for the path that it is, and not for a line break and a bell."""
        length = 1
        while style == '"' and self.peek(length) not in '"\r\n\0':
            length += 1
        text = self.prefix(length)[1:]
        closed = self.peek(length) == '"' and not text.endswith("\\")
        if style != '"' or not closed or "\\\\" in text[2:] or _ESCAPED.fullmatch(text):
            token: yaml.ScalarToken = super().scan_flow_scalar(style)
            return token
        start = self.get_mark()
        self.forward(length + 1)
        return yaml.ScalarToken(text, False, start, self.get_mark(), style)


def folded(key: Key) -> Key:
    return tuple(step.lower() if isinstance(step, str) else step for step in key)


class Tree:
    """Raises InputError, and yaml.YAMLError."""

    def __init__(self, content: bytes, path: Path) -> None:
        self._path, self._count = path, 0
        # The file and line of each key, in lower case.
        self.places: dict[Key, str] = {(): str(path)}
        # From bytes, PyYAML itself recognises a BOM and UTF-16.
        try:
            root = _Loader(content).get_single_node()
        except RecursionError as error:
            raise self._too_deep(None) from error
        if not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path}: holds no study. `npubench init` writes one to start from.")
        self.data: dict[str, Any] = self._value(root, (), 0)

    def _value(self, node: yaml.Node, key: Key, depth: int) -> Any:
        self._count += 1
        if self._count > MOST_VALUES:
            raise InputError(
                f"{self._path}: holds more than {MOST_VALUES:,} values, its aliases included."
            )
        if depth > MOST_DEPTH:
            raise self._too_deep(node)
        self.places.setdefault(folded(key), self._place(node))
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*key, i), depth + 1) for i, item in enumerate(node.value)]
        # Scalars stay text, or YAML would turn `no` into False and `010` into 8.
        return node.value

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        seen = set()
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{self._place(name)}: a key must be a single word.")
            if name.value in seen:
                raise InputError(f"{self._place(name)}: '{name.value}' is given twice. Keep one.")
            seen.add(name.value)
            if name.tag == _MERGE:
                for alias in item.value if isinstance(item, yaml.SequenceNode) else [item]:
                    if not isinstance(alias, yaml.MappingNode):
                        raise InputError(f"{self._place(name)}: `<<` takes an alias of a mapping.")
                    merged = self._value(alias, key, depth) | merged
            elif not item.tag.endswith(":null"):
                self.places[folded((*key, name.value))] = self._place(name)
                own[name.value] = self._value(item, (*key, name.value), depth)
        return {name: value for name, value in merged.items() if name not in seen} | own

    def _place(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"

    def _too_deep(self, node: yaml.Node | None) -> InputError:
        place = self._place(node) if node else self._path
        return InputError(
            f"{place}: is nested more than {MOST_DEPTH} deep, or an alias holds itself."
        )
