"""Text files as people save them: from PowerShell, a spreadsheet or an editor."""

import codecs
import csv
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if utf16 else "utf-8-sig", errors="replace")


def delimiter_of(header: str) -> str:
    return max(",;\t", key=header.count)


def csv_rows(lines: Iterable[str], column: str) -> Iterator[dict[str, str]]:
    """The rows below the header that holds `column`, by lower-case names. Short rows are kept."""
    lines = iter(lines)
    header = next((line for line in lines if column in line.lower()), "")
    delimiter = delimiter_of(header)
    names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter))]
    for cells in csv.reader(lines, delimiter=delimiter):
        if any(cell.strip() for cell in cells):
            row = dict(zip(names, (cell.strip() for cell in cells), strict=False))
            yield row | {"": "whole" if len(cells) >= len([n for n in names if n]) else "cut"}


def to_number(text: str | None) -> float | None:
    """None for an empty cell or `nan`. A spreadsheet may have written a decimal comma."""
    text = (text or "").strip()
    try:
        value = float(text.replace(",", ".") if text.count(",") == 1 and "." not in text else text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
