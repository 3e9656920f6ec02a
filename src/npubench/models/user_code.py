"""Call a function that a user wrote. Whatever it raises becomes a cell's reason."""

import contextlib
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

from npubench.errors import CellError
from npubench.models import runtime
from npubench.specs import UserFunction

_MODULE = "npubench_user_function"


def load(function: UserFunction) -> Callable[..., Any]:
    # Registered, because a dataclass looks its module up by name.
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    with blaming(function):
        exec(compile(function.source, function.file_name, "exec"), vars(module))
        found: Callable[..., Any] = getattr(module, function.name)
    return found


@contextlib.contextmanager
def blaming(function: UserFunction) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == function.file_name]
        where = f" on line {lines[-1]}" if lines else ""
        cause = f"{type(error).__name__}: {runtime.plain_message(error)}"
        message = f"{function.title} failed with {cause}{where}."
        raise CellError("failed", message) from error
