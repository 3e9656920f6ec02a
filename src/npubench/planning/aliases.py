"""Paths in the study files that commands write, which lie in a folder that may be published.

A path that leads out of the working directory often holds the user's name. The file gets an alias
such as `.../1f2e3d4c/model.onnx` in its place, and the store keeps what that stands for.
"""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from npubench import privacy
from npubench.config.document import without_empty
from npubench.models.decoder.known import ARCHITECTURES
from npubench.paths import HUB_PREFIX, STORE
from npubench.store import atomic, keys


def study_text(study: Mapping[str, Any], depth: int = 2) -> str:
    """A command's study, for a file that lies this many folders below the working directory."""
    change = functools.partial(_for_study_file, depth=depth)
    public = privacy.map_paths(without_empty(dict(study)), change, privacy.FILE_KEYS)
    return yaml.safe_dump(public, sort_keys=False, allow_unicode=True)


def _for_study_file(path: str, depth: int) -> str:
    if path.startswith(HUB_PREFIX) or (path.lower() in ARCHITECTURES and not Path(path).exists()):
        return path
    if privacy.redact_path(path) == path:
        return "../" * depth + path
    real = Path(path).expanduser().absolute()
    key = keys.fingerprint(str(real))[:8]
    atomic.write_bytes(STORE / "paths" / key, os.fsencode(real))
    return f".../{key}/{real.name}"


def resolved(path: str) -> str:
    alias = re.match(r"\.\.\./([0-9a-f]{8})/", path)
    if alias and (file := STORE / "paths" / alias[1]).exists():
        return os.fsdecode(file.read_bytes())
    return path


def from_working_directory(path: str, study_file: Path | None) -> str:
    """`../models/a.onnx` may lead back into the working directory, and then hides nothing."""
    if study_file is None or not path.startswith(".."):
        return path
    target = Path(os.path.normpath(study_file.absolute().parent / path))
    return target.relative_to(Path.cwd()).as_posix() if target.is_relative_to(Path.cwd()) else path
