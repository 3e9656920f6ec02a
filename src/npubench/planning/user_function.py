"""Read the measure that a study names under `accuracy.function`. Planning never runs it."""

import ast
import tokenize
from pathlib import Path

from npubench.errors import InputError, unknown
from npubench.planning import sources
from npubench.specs import UserFunction


def read_function(text: str | None, beside: Path | None) -> UserFunction | None:
    if text is None:
        return None
    file, _, name = text.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"write FILE.py:NAME, such as metrics.py:accuracy, not '{text}'.")
    path = sources.only(sources.find_files(file, beside, (".py",)), file).path
    try:
        with tokenize.open(path) as opened:
            source = opened.read()
        tree = ast.parse(source, path.name)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} is not valid Python: {error}.") from error
    defined = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    if name not in defined:
        raise InputError(f"in {path.name}, {unknown('function', name, defined)}")
    return UserFunction(file_name=path.name, name=name, source=source)
