"""Call a function that a user wrote, in a worker. Whatever it does becomes a cell's reason."""

import contextlib
import sys
import tempfile
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from npubench import privacy
from npubench.errors import CellError
from npubench.specs import UserFunction

# In the worker's folder while a function runs, with its title. If the process ends meanwhile,
# this tells the launcher whom to blame.
RUNNING_FILE = "running.txt"
_MODULE = "npubench_user_function"
# Each function's own working directory, which it may change.
_folders: dict[UserFunction, Path] = {}


def load(function: UserFunction) -> Callable[..., Any]:
    # Registered, because a dataclass looks its module up by name.
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    _folders.pop(function, None)
    with blaming(function):
        exec(compile(function.source, function.file_name, "exec"), vars(module))
        call: Callable[..., Any] = getattr(module, function.name)
    return call


@contextlib.contextmanager
def blaming(function: UserFunction, *, is_private: bool = False) -> Iterator[None]:
    """With `is_private`, its error may quote the user's data, so only the log gets the message."""
    running = Path(RUNNING_FILE).absolute()
    running.write_text(function.title, encoding="utf-8")
    try:
        with _in_own_folder(function):
            yield
    # Ctrl-C raises nothing in a worker, so even a KeyboardInterrupt is the function's own.
    except BaseException as error:
        # Imported here, since the launcher imports this module and needs no runtime.
        from npubench.models.runtime import plain_message

        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == function.file_name]
        where = f" on line {lines[-1]}" if lines else ""
        said = "" if is_private else privacy.redact_paths(str(error))
        cause = f"{type(error).__name__}: {plain_message(said)}" if said else type(error).__name__
        raise CellError("failed", f"{function.title} failed with {cause}{where}.") from error
    finally:
        running.unlink(missing_ok=True)


@contextlib.contextmanager
def _in_own_folder(function: UserFunction) -> Iterator[None]:
    """So that neither its files nor its changes of directory reach the worker's."""
    folder = _folders.pop(function, None)
    with contextlib.chdir(folder or tempfile.mkdtemp(dir=Path.cwd())):
        yield
        # It may have deleted the folder that it is in.
        with contextlib.suppress(FileNotFoundError):
            _folders[function] = Path.cwd()
