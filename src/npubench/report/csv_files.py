"""Write and read the published CSV files. `compare` reads them without importing pandas."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npubench.analysis.columns import COLUMNS
from npubench.errors import InputError
from npubench.importers.formula_guard import IN_VALUE, guarded, unguarded
from npubench.importers.text import delimiter_of, open_text

if TYPE_CHECKING:
    import pandas as pd


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        # An array of objects, so that whole numbers beside gaps are not written as floats.
        values = frame[name].to_numpy(dtype=object, copy=True)
        values[:] = [_guarded(value) for value in values]
        safe[name] = values
    safe.rename(columns=_guarded).to_csv(
        path, index=False, float_format="%.7g", lineterminator="\n", encoding="utf-8"
    )


def read_csv(path: Path) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, also after a spreadsheet has saved them. Raises InputError."""
    with open_text(path) as file:
        lines = file.readlines()
    # Someone may have put a title above the header.
    start = next((number for number, line in enumerate(lines) if _is_header(line)), 0)
    delimiter = delimiter_of("".join(lines[start : start + 1]))
    # The whole file is in memory already, and a field of shapes can pass the usual limit.
    limit = csv.field_size_limit(2**31 - 1)
    try:
        table = list(csv.reader(lines[start:], delimiter=delimiter))
    except csv.Error as error:
        raise InputError(f"{path} is damaged: {error}.") from error
    finally:
        csv.field_size_limit(limit)
    filled = (row for row in table if any(map(str.strip, row)))
    rows = [[unguarded(cell, IN_VALUE) for cell in row] for row in filled]
    return ([name.strip() for name in rows[0]] if rows else []), rows[1:]


def study_folder(path: Path) -> Path:
    """A study's folder, given that folder or one of its files. Raises InputError."""
    path = path.expanduser()
    folder = path.parent if path.is_file() else path
    if not (folder / "summary.csv").is_file():
        inside = sorted(file.parent.as_posix() for file in folder.glob("*/summary.csv"))
        hint = f"Did you mean {inside[0]}?" if inside else "Give a folder such as results/matmul."
        raise InputError(f"{folder} holds no summary.csv. {hint}")
    return folder


def _is_header(line: str) -> bool:
    names = {name.strip().strip('"').strip().lower() for name in line.split(delimiter_of(line))}
    return len(names & COLUMNS.keys()) > 1


def _guarded(value: Any) -> Any:
    return guarded(value, IN_VALUE) if isinstance(value, str) else value
