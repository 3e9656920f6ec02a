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
    parts: list[Reading] = []
    runs = None
    for line in lines_with(file, "Total inference requests", "Average inference time cost"):
        if found := _REQUESTS.search(line):
            runs = int(found[1])
        if found := _MEAN.search(line):
            ms = times.to_ms(found[1])
            notes = () if ms else (times.invalid("an inference", f"{found[1]} ms"),)
            parts.append(Reading(format="ort_perf_test", runs=runs, latency_ms=ms, notes=notes))
            runs = None
    if not parts:
        raise InputError("onnxruntime_perf_test's text is cut off before its average time.")
    notes_of_all = [
        "The time is a mean, and the text doesn't say where the operators ran. To see that, run "
        "the tool with `-p trace`, and explain the trace."
    ]
    if runs is not None:
        notes_of_all.append("The last test is cut off, and is left out.")
    return times.joined(times.numbered(parts), notes_of_all)
