"""Choose a command's folder under results/, so that one model's results don't replace another's.

A folder is named after a file, and many files are called model.onnx. The study file that an earlier
command left in a folder tells what that folder is for.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import yaml

from npubench import privacy
from npubench.config.document import without_empty
from npubench.console import say
from npubench.errors import InputError
from npubench.paths import RESULTS, STORE, study_folder
from npubench.planning import aliases

Study = Mapping[str, Any]
# The keys of a sweep that name its model, and those that change what the model takes and gives.
_MODEL_KEYS = ("model", "workload", "llm")
_INTERFACE_KEYS = ("params", "shapes", "types", "outputs", "pin", "bound", "after")


def for_report(name: str, study: Study) -> str:
    """`name`, or `name-2` and so on if that folder holds the report of other models."""

    def is_free(candidate: str) -> bool:
        file = RESULTS / candidate / "study.yaml"
        return not file.exists() or _agree(file, study, _models)

    return next(filter(is_free, _numbered(name)))


@contextlib.contextmanager
def for_search(name: str, study: Study, *, exact: bool) -> Iterator[str]:
    """A free name for a search, which keeps its folder to itself until the block ends.

    With `exact`, no other name will do, and InputError is raised.
    """
    for candidate in _numbered(name):
        folder = study_folder(candidate)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(filelock.FileLock(STORE / "searches" / candidate, timeout=0))
                obstacle = _obstacle(folder, study)
            except filelock.Timeout:
                obstacle = "is in use by another search"
            if not obstacle:
                yield candidate
                return
        if exact:
            raise InputError(f"{folder.as_posix()} {obstacle}. Choose another --name.")
        say(f"{folder.as_posix()} {obstacle}, so it is left as it is.")


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _obstacle(folder: Path, study: Study) -> str:
    """Why a search can't have this folder. Empty if it can."""
    winners = [path.resolve() for path in folder.glob("winner*/")]
    (sweep,) = _located(study, None)["sweeps"]
    read = [file for key in ("model", "inputs", "calibration") for file in sweep.get(key, ())]
    read.append(sweep.get("reference", ""))
    if any(Path(file).is_relative_to(winner) for file in read for winner in winners):
        return "holds a file that this search reads"
    if winners and not any(_agree(winner / "study.yaml", study, _purpose) for winner in winners):
        return "holds the winner for another model, device, size or set of inputs and outputs"
    return ""


def _agree(file: Path, study: Study, aspect: Callable[[Study], object]) -> bool:
    """False too if the file is lost, or a user has changed it beyond recognition."""
    try:
        earlier = aspect(_located(yaml.safe_load(file.read_bytes()), file))
    except (OSError, yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        return False
    return earlier == aspect(_located(study, None))


def _located(study: Study, file: Path | None) -> Study:
    """The study with one spelling for each file, whichever way leads to it."""

    def real(path: str) -> str:
        path = aliases.from_working_directory(aliases.resolved(path), file)
        return os.path.realpath(Path(path).expanduser())

    return dict(privacy.map_paths(without_empty(dict(study)), real, privacy.FILE_KEYS))


def _models(study: Study) -> set[str]:
    return {name for sweep in study["sweeps"] for key in _MODEL_KEYS for name in sweep.get(key, ())}


def _purpose(study: Study) -> object:
    """What an application relies on in a winner. The first sweep is the search's starting point."""
    start, device = study["sweeps"][0], study["devices"][0]
    interface = [start.get(key) for key in _INTERFACE_KEYS]
    return _models(study), interface, device["backend"], device.get("chip")
