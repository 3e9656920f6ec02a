"""Keep folders, users and hosts out of what may be published. A user's prose is never changed."""

import getpass
import os
import platform
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from npubench.finding import Finding
from npubench.paths import names_function

# The keys of a study whose values are paths, and those that tell how to log in to a machine.
FILE_KEYS = ("model", "llm", "reference", "inputs", "calibration", "processor", "function", "file")
_PATH_KEYS = (*FILE_KEYS, "python", "options")
# These hold a path only where they name a user's function.
_NAME_KEYS = ("workload", "scheme", "schemes", "rewrites")
_LOGIN_KEYS = ("ssh", "ssh_options", "folder")
# The user chooses the keys under these, so they may be any word.
_FREE_KEYS = ("params", "shapes", "types", "pin", "bound", "report")
# It stands for what was taken out.
_HIDDEN = "..."

_START = r"(?<![\w/\\.~])"
_NAME = r"[^\s/\\:;,'\"`()\[\]]+"
# A folder's name may hold spaces. A word that starts the next path, or follows a file, ends it.
_FOLDER = rf"{_NAME}(?:(?<![.])(?<!\.so)(?<!\.dll) {_NAME}){{0,3}}?"
_FOLDERS = rf"{_START}(?<!http:)(?<!https:)(?:[A-Za-z]:|~)?[/\\]+(?:{_FOLDER}[/\\]+)*(?=\S)"

_SUFFIX = re.compile(r"\.(?:[A-Za-z]\w*|so[.\d]+)$")
_HOME = re.compile(r"(?:home|users)[/\\]+[^/\\]+$", re.IGNORECASE)
_TOP_FOLDER = re.compile(r"/(?:home|Users|Volumes|root|mnt|media|opt|srv|tmp|var|usr|scratch|nfs)/")
# How a path begins: a drive, a home, a parent folder or a bare slash. Not a URL, nor a `\n`.
_ROOT = (
    r"""(?:file:|(?:\\\\+\?\\+)?[A-Za-z]:|~[\w.-]*|\.\.\.?|(?!(?<=:)//|\\[nt](?![\w ]+\\)))"""
    r"""[/\\]+(?=[^\s/\\'"`])"""
)
# In quotes, a path goes on to the closing one.
_QUOTED = rf"""(?<=['"`]){_ROOT}(?:[^'"`\n]|(?<=\w)'(?=\w))+(?=['"`])"""
# Without them, a folder may be of several words, unless the first is a file's name.
_WORDS = r"""(?![^\s/\\]*\.[A-Za-z]\w*\W?\s)[^\s/\\:="]+(?: [^\s/\\:="]+){1,7}(?<![(\['`])"""
# The last name takes in further words only if they are capitalized, as a surname is.
_LAST = r"""(?:[^\s/\\:;,'"`()\[\].]| (?=[A-Z][a-z])(?<=[A-Za-z] )|[.'](?=\w))*"""
_BARE = rf"""{_ROOT}(?:(?:[^\s/\\:"]+|{_WORDS})[/\\]+)*{_LAST}"""
_PATH = re.compile(rf"{_QUOTED}|(?:(?<![\w/\\.~>)\]])|(?<=\\[nt])){_BARE}")


def redact_path(text: str) -> str:
    """Keep only the last name of a path, of any system, that leads out of the working directory."""
    path = PureWindowsPath(text)
    leads_out = path.root or text.startswith("~") or ".." in path.parts
    return f"{_HIDDEN}/{path.name}" if leads_out else text


def map_paths(
    config: Any, change: Callable[[str], str], keys: Container[str], key: str = ""
) -> Any:
    """A study's settings, with `change` applied to the values of these keys at any depth."""
    if isinstance(config, list):
        return [map_paths(item, change, keys, key) for item in config]
    if isinstance(config, dict) and key not in _FREE_KEYS:
        return {
            name: map_paths(item, change, keys, key if key == "options" else name)
            for name, item in config.items()
        }
    if key in _NAME_KEYS and isinstance(config, str):
        names = config.split("+") if key == "rewrites" else [config]
        return "+".join(change(name.strip()) if names_function(name) else name for name in names)
    return change(config) if key in keys and isinstance(config, str) else config


def redact_config(config: dict[str, Any]) -> dict[str, Any]:
    devices = [
        device | {key: _HIDDEN for key in _LOGIN_KEYS if key in device}
        for device in config["devices"]
    ]
    return dict(map_paths(config | {"devices": devices}, redact_path, _PATH_KEYS))


def needs_own_files(config: Any) -> bool:
    """Whether a published study has lost a path or a login, or names a user's function."""

    def blanked(path: str) -> str:
        return "" if path.startswith(_HIDDEN) or names_function(path) else path

    return bool(map_paths(config, blanked, (*_PATH_KEYS, *_LOGIN_KEYS)) != config)


def shortest_names(paths: Iterable[Path]) -> dict[Path, str]:
    """Each file's name, with as much of its path as tells it from the others."""
    tails = {
        path: [Path(*path.parts[-n:]).as_posix() for n in range(1, len(path.parts) + 1)]
        for path in paths
    }
    uses = Counter(tail for own in tails.values() for tail in own)
    return {path: next((t for t in own if uses[t] == 1), own[-1]) for path, own in tails.items()}


def redact_paths(message: str, keep: Callable[[str], bool] = lambda _: False) -> str:
    """Of each path that leads out of the working directory, keep at most the name of its file."""

    def redacted(match: re.Match[str]) -> str:
        if keep(match[0]):
            return match[0]
        name = re.split(r"[/\\]", match[0])[-1]
        # A folder's name may be its owner's, even one with a dot in it.
        return name if _SUFFIX.search(name) and not _HOME.search(match[0]) else _HIDDEN

    return _PATH.sub(redacted, redact_known_folders(message))


def redact_files(message: str) -> str:
    """As `redact_paths`, for a message that may name nodes, such as /encoder/layer.0/Add."""
    return redact_paths(message, _may_be_node)


def redact_finding(finding: Finding) -> Finding:
    """As `redact_files`, for each text among its values."""
    texts = {name: redact_files(v) for name, v in finding.values.items() if isinstance(v, str)}
    return replace(finding.having(**texts), causes=tuple(map(redact_finding, finding.causes)))


def _may_be_node(text: str) -> bool:
    if not re.match("/[^/]", text) or _SUFFIX.search(text):
        return False
    return not _TOP_FOLDER.match(text) and not os.path.lexists("/".join(text.split("/")[:3]))


def redact_all(message: str) -> str:
    """Drop every folder, the user and the host from a library's message that is about no model."""
    message = re.sub(_FOLDERS, "", redact_known_folders(message, "/<folder>"))
    names = {"<host>": {platform.node(), platform.node().partition(".")[0]}, "<user>": set()}
    with suppress(OSError, ImportError, KeyError):
        names["<user>"].add(getpass.getuser())
    for mark, words in names.items():
        for word in sorted(filter(None, words), key=len, reverse=True):
            message = re.sub(rf"(?<![\w<]){re.escape(word)}(?![\w>])", mark, message)
    return message


def redact_known_folders(message: str, mark: str = _HIDDEN) -> str:
    """Replace the home folder and its like. No pattern finds them: they may hold anything."""
    known = {sys.prefix, sys.base_prefix, tempfile.gettempdir()}
    with suppress(OSError, RuntimeError, KeyError):
        known |= {str(Path.home()), str(Path.cwd())}
    for folder in sorted((folder for folder in known if Path(folder).name), key=len, reverse=True):
        message = re.sub(rf"{_START}{re.escape(folder)}(?![\w-])", mark, message)
    return message
