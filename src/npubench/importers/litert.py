"""LiteRT (TensorFlow Lite) logs, plain or inside logcat."""

import re
from dataclasses import replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers.text import lines_with, to_number
from npubench.store.results import Reading

_REPLACED = re.compile(
    r"Replacing (?P<taken>\d+)(?: out of (?P<all>\d+))? node\(s\) with delegate \((?P<name>[^)]+)\)"
)
_DELEGATED = re.compile(
    r"\b(?P<name>\w+) delegate: (?P<taken>\d+) nodes delegated out of (?P<all>\d+) nodes"
    r"(?: with (?P<parts>\d+) partitions)?"
)
_AVERAGE = re.compile(r"Inference timings in us:.*Inference \(avg\): (\d[\d.]*(?:e\+?\d+)?)")
_COUNT = re.compile(r"\bcount=(\d+) first=")
_WORDS = ("Replacing ", " nodes delegated out of ", "Inference timings in us", " first=")
# What a delegate's name says about where it runs. NNAPI may pick the CPU itself.
_PLACES = {"xnnpack|flex": None, "gpu|metal|_cl": "GPU", "qnn|hexagon|neuron|ethos|tpu|vx": "NPU"}


def read(file: TextIO) -> Reading:
    parts: list[Reading] = []
    latencies, runs, notes = [], None, []
    announced = None
    for line in lines_with(file, *_WORDS):
        if found := _DELEGATED.search(line):
            parts.append(announced := _part(found))
        elif found := _REPLACED.search(line):
            # Some delegates announce their share before the runtime repeats it.
            if announced is None or _taken(announced) != int(found["taken"]):
                parts.append(_part(found))
            announced = None
        elif found := _AVERAGE.search(line):
            latencies.append(to_number(found[1], "the mean time") / 1000)
        elif found := _COUNT.search(line):
            runs = int(found[1])
        elif re.search(r"Replacing \d+|Inference timings in us", line):
            notes.append("A line about a delegate or a time is cut off, and is left out.")
    if notes and not parts and not latencies:
        raise InputError("the LiteRT log is cut off in the line that matters. Copy it again.")
    # XNNPACK takes what an accelerator's delegate left, so it counts only if there is no other.
    deciding = [part for part in parts if part.accelerator] or parts
    if not parts:
        notes.append("No line says that a delegate took any node, so nothing proves acceleration.")
    if len(deciding) > 1 or len(latencies) > 1:
        notes.append("The log holds several models or attempts; the counts are their sums.")

    def total(field: str) -> int | None:
        counts = [getattr(part, field) for part in deciding]
        return sum(counts) if counts and None not in counts else None

    places = dict.fromkeys(part.accelerator for part in deciding if part.accelerator)
    return Reading(
        format="litert_log",
        runs=runs if len(latencies) == 1 else None,
        latency_ms=latencies[0] if len(latencies) == 1 else None,
        accelerator="+".join(places) or None,
        device_ops=total("device_ops"),
        cpu_ops=total("cpu_ops"),
        partitions=total("partitions") if len(deciding) == 1 else None,
        parts=tuple(parts),
        notes=tuple(dict.fromkeys(notes)),
    )


def _taken(part: Reading) -> int | None:
    return part.device_ops if part.accelerator else None


def _part(found: re.Match[str]) -> Reading:
    name, taken = found["name"], int(found["taken"])
    nodes = int(found["all"]) if found["all"] else None
    if nodes is not None and taken > nodes:
        raise InputError(f"the log says that {name} took {taken} of only {nodes} nodes.")
    place = next((p for key, p in _PLACES.items() if re.search(key, name, re.IGNORECASE)), name)
    part = Reading(format="litert_log", name=name, device_ops=0, cpu_ops=nodes)
    if place is None:
        return part
    return replace(
        part,
        accelerator=place,
        device_ops=taken,
        cpu_ops=None if nodes is None else nodes - taken,
        partitions=int(found.groupdict().get("parts") or 0) or None,
    )
