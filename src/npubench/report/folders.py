"""Find a study's published folder."""

from pathlib import Path

from npubench.errors import InputError


def study_folder(path: Path) -> Path:
    """The folder itself, or that of one of its files. Raises InputError."""
    path = path.expanduser()
    folder = path.parent if path.is_file() else path
    if not (folder / "summary.csv").is_file():
        inside = sorted(file.parent.as_posix() for file in folder.glob("*/summary.csv"))
        hint = f"Did you mean {inside[0]}?" if inside else "Give a folder such as results/matmul."
        raise InputError(f"{folder} holds no summary.csv. {hint}")
    return folder
