"""What onnxruntime_perf_test prints."""

import re
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import times
from npubench.importers.text import lines_with
from npubench.store.results import Reading

_REQUESTS = re.compile(r"Total inference requests:\s*(\d{1,12})\b")
_MEAN = re.compile(rf"Average inference time cost(?: total)?:\s*({times.PRINTED})\s*ms")


def read(file: TextIO) -> Reading:
    readings: list[Reading] = []
    runs = None
    for line in lines_with(file, "Total inference requests", "Average inference time cost"):
        if match := _REQUESTS.search(line):
            runs = int(match[1])
        if match := _MEAN.search(line):
            readings.append(times.timed(Reading(format="ort_perf_test", runs=runs), match[1]))
            runs = None
    if not readings:
        raise InputError("onnxruntime_perf_test's text is cut off before its average time.")
    notes = [
        "The time is a mean, and the text doesn't say where the operators ran. To see that, run "
        "the tool with `-p trace`, and explain the trace."
    ]
    if runs is not None:
        notes.append("The last test is cut off, and is left out.")
    return times.joined(times.numbered(readings), notes)
