"""Text files as people save them: from PowerShell, a spreadsheet or an editor."""

import codecs
import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from npubench.errors import InputError
from npubench.importers.formula_guard import IN_FILE, unguarded

# In characters: how much is read at once, and how far a log's message may reach from a word in it.
CHUNK, REACH = 1 << 20, 1 << 10
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,\s]\d{3})+")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if utf16 else "utf-8-sig", errors="replace")


def delimiter_of(header: str) -> str:
    return max(",;\t", key=header.count)


def plain(lines: Iterable[str]) -> Iterator[str]:
    """Text pasted from a web page has no-break spaces where the tool printed spaces."""
    return (unicodedata.normalize("NFKC", line) for line in lines)


def lines_with(file: TextIO, *words: str) -> Iterator[str]:
    """The lines of a log that hold any of the words. Of a very long line, the text near them.

    Each keeps its line break, so one without may be cut off.
    """
    text, at_end = "", False
    while not at_end:
        chunk = file.read(CHUNK)
        text, at_end = text + unicodedata.normalize("NFKC", chunk), not chunk
        # A word near the end waits for the next chunk, which holds the rest of its line.
        limit, done = len(text) if at_end else len(text) - REACH, 0
        present = "|".join(re.escape(word) for word in words if word in text)
        for hit in [match.start() for match in re.finditer(present, text)] if present else ():
            if done <= hit < limit:
                before = text[max(done, hit - REACH) : hit].rpartition("\n")[2]
                after = "".join(text[hit : hit + REACH].partition("\n")[:2])
                done = hit + len(after)
                yield _COLOUR_CODE.sub("", before + after)
        text = text[max(done, limit - REACH) :]


def table_lines(file: TextIO) -> Iterator[str]:
    """The lines of a table, without the guard that a study's copy of it has against formulas.

    One that is too long for a row is refused before it fills memory.
    """
    while line := file.readline(CHUNK):
        if len(line) == CHUNK:
            raise InputError(f"a line has over {CHUNK:,} characters. Use the tool's own file.")
        yield unguarded(line, IN_FILE)


def csv_header(lines: Iterator[str], column: str) -> tuple[list[str], str]:
    """Read up to the line that names `column`, and give its lower-case names and its delimiter."""
    header = next((line for line in plain(lines) if column in line.lower()), "")
    delimiter = delimiter_of(header)
    names = next(csv.reader([header], delimiter=delimiter), [])
    return [name.strip().lower() for name in names], delimiter


def csv_rows(lines: Iterable[str], column: str) -> tuple[list[dict[str, str]], bool]:
    """The rows that have `column` filled, by lower-case names; and whether the last is cut off."""
    lines = plain(lines)
    names, delimiter = csv_header(lines, column)
    width = sum(map(bool, names))
    rows = [row for row in csv.reader(lines, delimiter=delimiter) if any(map(str.strip, row))]
    whole = [dict(zip(names, map(str.strip, r), strict=False)) for r in rows if len(r) >= width]
    return [row for row in whole if row.get(column)], bool(rows) and len(rows[-1]) < width


def number_or_nan(text: str, *, whole: bool = False) -> float:
    """A spreadsheet may have written a decimal comma, or grouped a whole number's digits."""
    if whole and _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def to_number(text: str, what: str, *, whole: bool = False) -> float:
    if math.isfinite(value := number_or_nan(text.strip(), whole=whole)):
        return value
    raise InputError(f"{what} is '{text}', which is an invalid number. Use the tool's own file.")
