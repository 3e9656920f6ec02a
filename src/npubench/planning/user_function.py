"""Read a function that a study names as FILE.py:NAME. Planning never runs it."""

import ast
import contextlib
import tokenize
from collections.abc import Iterable, Mapping
from pathlib import Path

from npubench import privacy
from npubench.config.schema import Sweep
from npubench.errors import InputError, unknown
from npubench.paths import names_function
from npubench.planning import sources
from npubench.specs import UserFunction

# By a function's file and name.
FileNames = Mapping[tuple[Path, str], str]


def file_names(sweeps: Iterable[Sweep], beside: Path | None) -> FileNames:
    """What to call the files of the sweeps' functions, so that no two functions share a title."""
    located = set()
    for sweep in sweeps:
        rewrites = (word for text in sweep.rewrites or () for word in text.split("+"))
        texts = *(sweep.workload or ()), *(sweep.schemes or ()), *rewrites
        for text in filter(names_function, texts):
            # A mistake is reported when the function is read, with its place in the study.
            with contextlib.suppress(InputError):
                located.add(_locate(text, beside))
    return {
        (path, name): privacy.shortest_names(p for p, other in located if other == name)[path]
        for path, name in located
    }


def read_function(text: str, beside: Path | None, names: FileNames | None = None) -> UserFunction:
    path, name = _locate(text, beside)
    try:
        with tokenize.open(path) as opened:
            source = opened.read()
        defined = _definitions(source, path.name)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path.name} is not valid Python: {error}.") from error
    if name not in defined:
        raise InputError(f"in {path.name}, {unknown('function', name, defined)}")
    file_name = (names or {}).get((path, name), path.name)
    return UserFunction(file_name=file_name, name=name, source=source)


def read_transform(text: str, beside: Path | None, names: FileNames, *given: str) -> UserFunction:
    """A function that will be called with these arguments, by position."""
    function = read_function(text, beside, names)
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


def _locate(text: str, beside: Path | None) -> tuple[Path, str]:
    file, _, name = text.strip().rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"write FILE.py:NAME, such as mine.py:my_function, not '{text}'.")
    return sources.only(sources.find_files(file, beside, (".py",)), file).path, name


def _definitions(source: str, file_name: str) -> dict[str, ast.FunctionDef]:
    body = ast.parse(source, file_name).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}
