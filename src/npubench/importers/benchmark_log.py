"""The tables that Tengine's tm_benchmark and ncnn's benchncnn print."""

import re
from dataclasses import replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers.text import lines_with
from npubench.store.results import Reading

_ROW = re.compile(
    r"(?<!\S)(\S+)\s+min =\s*[\d.]+( ms)?\s+max =\s*[\d.]+(?: ms)?\s+avg =\s*(\d+\.\d\d+)(?(2) ms)"
)
_LOOPS = re.compile(r"loop.counts?\s*[=:]\s*(\d+)")


def read(file: TextIO) -> Reading:
    parts, runs, notes = [], None, []
    for line in lines_with(file, "min =", "loop"):
        if found := _LOOPS.search(line):
            runs = int(found[1])
        elif found := _ROW.search(line):
            kind = "tengine_log" if found[2] else "ncnn_log"
            parts.append(Reading(format=kind, name=found[1], runs=runs, latency_ms=float(found[3])))
        elif "min =" in line:
            notes = ["A row is cut off, and is left out."]
    if not parts:
        raise InputError("the benchmark's log is cut off before its first row ends.")
    notes.append("The times are means, and the log doesn't say where the operators ran.")
    if len(parts) == 1:
        return replace(parts[0], notes=tuple(notes))
    return Reading(format=parts[0].format, runs=runs, parts=tuple(parts), notes=tuple(notes))
