"""Take the user, the host and all folders out of text that other people's code wrote."""

import getpass
import platform
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_START = r"(?<![\w/\\.~])"
_PART = r"[^\s/\\:;,'\"`()\[\]]+"
# A folder's name may hold spaces. A word that starts the next path, or follows a file, ends it.
_FOLDER = rf"{_PART}(?:(?<![.])(?<!\.so)(?<!\.dll) {_PART}){{0,3}}?"
_FOLDERS = re.compile(
    rf"{_START}(?<!http:)(?<!https:)(?:[A-Za-z]:|~)?[/\\]+(?:{_FOLDER}[/\\]+)*(?=\S)"
)


def scrub(text: str) -> str:
    """Of a path, only the last name is kept."""
    known = {sys.prefix, sys.base_prefix, tempfile.gettempdir()}
    names = {"<host>": {platform.node(), platform.node().partition(".")[0]}, "<user>": set()}
    with suppress(OSError, RuntimeError, KeyError):
        known |= {str(Path.home()), str(Path.cwd())}
    with suppress(OSError, ImportError, KeyError):
        names["<user>"].add(getpass.getuser())
    # These may hold any character, so no pattern would find their end.
    for folder in sorted((folder for folder in known if Path(folder).name), key=len, reverse=True):
        text = re.sub(rf"{_START}{re.escape(folder)}(?![\w-])", "/<folder>", text)
    text = _FOLDERS.sub("", text)
    for mark, words in names.items():
        for word in sorted(filter(None, words), key=len, reverse=True):
            text = re.sub(rf"(?<![\w<]){re.escape(word)}(?![\w>])", mark, text)
    return text
