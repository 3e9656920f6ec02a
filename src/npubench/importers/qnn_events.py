"""The events of a QNN profile, from its CSV or from qnn-profile-viewer's text."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from npubench.errors import InputError
from npubench.importers.text import csv_header, number_or_nan, plain


class Event(NamedTuple):
    message: str
    # NaN where the file has no number.
    value: float
    unit: str
    level: str
    identifier: str


# In the order of an event's fields.
_COLUMNS = ("message", "time", "unit of measurement", "event level", "event identifier")
_LEVEL = re.compile(r"ROOT|(SUB-)+EVENT")
_LONGEST_NAME = 4096
_SECTION = re.compile(r"\bStats(?: \((\w+)\))?:")
_GRAPH = re.compile(r"\b(Graph \d+) \((.*)\):")
_ENTRY = re.compile(r"\s*(.*?) ?:\s+(\S+) (us|count|cycles)\s*$")


def of_csv(lines: Iterable[str]) -> Iterator[Event]:
    lines = iter(lines)
    names, delimiter = csv_header(lines, "event identifier")
    if not names:
        return
    if missing := [column for column in _COLUMNS if column not in names]:
        raise InputError(f"the QNN profile lacks the column '{missing[0].title()}'.")
    places = [names.index(column) for column in _COLUMNS]
    if places[-1] == max(places):
        yield from _as_written(lines, delimiter, places)
    else:
        yield from _rearranged(lines, delimiter, places, len(names))


def of_text(lines: Iterable[str]) -> Iterator[Event]:
    """The section with the mean of the runs, as the events of one run of each graph."""
    wanted = False
    for line in plain(lines):
        if section := _SECTION.search(line):
            wanted = section[1] == "Average" and "Execute" in line
        elif wanted and (graph := _GRAPH.search(line)):
            yield Event("EXECUTE", math.nan, "US", "ROOT", f"{graph[1]}: {graph[2]}")
        elif wanted and (entry := _ENTRY.match(line)):
            name, value, unit = entry[1], number_or_nan(entry[2], whole=True), entry[3].upper()
            if backend := re.search(r"Backend \((.*)\)", name):
                yield Event("EXECUTE", value, unit, "ROOT", backend[1])
            else:
                yield Event("EXECUTE", value, unit, "SUB-EVENT", name)


def _as_written(lines: Iterator[str], delimiter: str, places: Sequence[int]) -> Iterator[Event]:
    """The tools don't quote a name. It comes last, and may hold separators and line breaks."""
    last = places[-1]
    # An operator whose name may go on in the next line.
    held: Event | None = None
    for line in lines:
        line = line.rstrip("\r\n")
        cells = line.split(delimiter, last)
        if '"' in line and any(cell.startswith('"') for cell in cells):
            cells = next(csv.reader([line], delimiter=delimiter))
            cells[last:] = [",".join(cells[last:])]
        if event := _event(cells, places):
            if held:
                yield held
        elif held:
            event = held._replace(identifier=f"{held.identifier} {line}".strip()[:_LONGEST_NAME])
        else:
            continue
        held = event if event.message == "NODE" and "OpId_" not in event.identifier else None
        if held is None:
            yield event
    if held:
        yield held


def _rearranged(
    lines: Iterator[str], delimiter: str, places: Sequence[int], width: int
) -> Iterator[Event]:
    """Another program wrote this. If it didn't quote a name, the name has the surplus cells."""
    start = places[-1]
    for cells in csv.reader(lines, delimiter=delimiter):
        if (surplus := len(cells) - width) > 0:
            cells[start : start + surplus + 1] = [",".join(cells[start : start + surplus + 1])]
        if event := _event(cells, places):
            yield event._replace(identifier=event.identifier.replace("\n", " "))


def _event(cells: Sequence[str], places: Sequence[int]) -> Event | None:
    if len(cells) <= max(places):
        return None
    message, time, unit, level, identifier = [cells[place].strip() for place in places]
    if not _LEVEL.fullmatch(level := level.upper()):
        return None
    return Event(message.upper(), number_or_nan(time, whole=True), unit.upper(), level, identifier)
