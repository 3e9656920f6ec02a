"""The tables that Tengine's tm_benchmark and ncnn's benchncnn print."""

import re
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import times
from npubench.importers.text import lines_with
from npubench.store.results import Reading

# These tools print two decimals, so a number with fewer at the very end of the file is cut off.
_ROW = re.compile(
    rf"(?:(?<!\S)(?P<name>\S+)\s+)?\bmin =\s*{times.PRINTED}(?P<unit> ms)?"
    rf"\s+max =\s*{times.PRINTED}(?: ms)?(?:\s+median =\s*{times.PRINTED})?"
    rf"\s+avg =\s*(?P<mean>{times.PRINTED})(?(unit) ms|(?:(?=\s)|(?<=[.,]\d\d)|(?<=[a-zA-Z)])))"
)
# As in `loops: 10`, `loop_counts = 10`, `threads: 4` and `num_threads = 4`.
_LOOPS = re.compile(r"\bloop(?:s|.counts?)\s*[=:]\s*(\d{1,9})\b")
_THREADS = re.compile(r"\b(?:num.threads?|threads|thread.counts?)\s*[=:]\s*(\d{1,9})\b")


def read(file: TextIO) -> Reading:
    readings: list[Reading] = []
    runs, threads, notes = None, None, []
    for line in lines_with(file, "min =", "loop", "thread"):
        if match := _LOOPS.search(line):
            runs = int(match[1])
        if match := _THREADS.search(line):
            threads = int(match[1])
        if match := _ROW.search(line):
            name = match["name"] or f"network {len(readings) + 1}"
            tool = "tengine_log" if match["unit"] else "ncnn_log"
            row = Reading(format=tool, name=name, runs=runs, threads=threads)
            readings.append(times.timed(row, match["mean"]))
        elif "min =" in line:
            notes = ["A row is cut off, and is left out."]
    if not readings:
        raise InputError("the benchmark's log is cut off before its first row ends.")
    notes.append("The times are means, and the log doesn't say where the operators ran.")
    return times.joined(readings, notes)
