"""Read a function that a study names as FILE.py:NAME. Planning never runs it."""

import ast
import tokenize
from pathlib import Path

from npubench.errors import InputError, unknown
from npubench.planning import sources
from npubench.specs import UserFunction


def read_function(text: str, beside: Path | None) -> UserFunction:
    file, _, name = text.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"write FILE.py:NAME, such as mine.py:my_function, not '{text}'.")
    path = sources.only(sources.find_files(file, beside, (".py",)), file).path
    try:
        with tokenize.open(path) as opened:
            source = opened.read()
        defined = _definitions(source, path.name)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} is not valid Python: {error}.") from error
    if name not in defined:
        raise InputError(f"in {path.name}, {unknown('function', name, defined)}")
    return UserFunction(file_name=path.name, name=name, source=source)


def read_transform(text: str, beside: Path | None, *given: str) -> UserFunction:
    """A function that will be called with these arguments, by position."""
    function = read_function(text, beside)
    takes = arguments(function)
    places = len(takes.posonlyargs + takes.args)
    too_few = places < len(given) and not takes.vararg
    if too_few or places - len(takes.defaults) > len(given) or None in takes.kw_defaults:
        raise InputError(
            f"{function.title} must be defined as {function.name}({', '.join(given)})."
        )
    return function


def arguments(function: UserFunction) -> ast.arguments:
    return _definitions(function.source, function.file_name)[function.name].args


def _definitions(source: str, file_name: str) -> dict[str, ast.FunctionDef]:
    body = ast.parse(source, file_name).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
