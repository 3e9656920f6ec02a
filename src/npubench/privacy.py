"""A study's settings as plain values, tidied to be written out or published."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

_HOST_KEYS = ("ssh", "ssh_options", "folder")


def without_gaps(value: Any) -> Any:
    if isinstance(value, list):
        return [without_gaps(item) for item in value]
    if isinstance(value, dict):
        kept = {key: without_gaps(item) for key, item in value.items()}
        return {key: item for key, item in kept.items() if item not in (None, [], {})}
    return value


def without_places(config: Any, key: str = "") -> Any:
    """A study's settings, with only the last name of each absolute path, and no login."""
    if isinstance(config, dict):
        return {name: without_places(item, name) for name, item in config.items()}
    if isinstance(config, list):
        return [without_places(item, key) for item in config]
    if key in _HOST_KEYS:
        return "..."
    return placeless_path(config) if isinstance(config, str) else config


def placeless_path(text: str) -> str:
    """For a path of either system, since it may be another machine's."""
    windows = PureWindowsPath(text)
    if (
        PurePosixPath(text).is_absolute()
        or windows.is_absolute()
        or text.startswith(("~", "../../../"))
    ):
        return f".../{windows.name}"
    return text
