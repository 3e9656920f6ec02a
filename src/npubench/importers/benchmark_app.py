"""What OpenVINO's benchmark_app prints, in its Python and its C++ version."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import times
from npubench.importers.text import lines_with
from npubench.store.results import Reading

# Releases before 2022 print one figure, the median, after `Latency:`.
_TIME = re.compile(rf"\b(Median|Average|AVG|Latency):\s+({times.PRINTED})\s*(ms|us)\b")
_THROUGHPUT = re.compile(rf"Throughput:\s+({times.PRINTED})\s*FPS")
_COUNTS = {
    "runs": re.compile(r"Count:\s+(\d{1,12}) iterations"),
    "requests": re.compile(r"\b(\d{1,9}) inference requests"),
    "batch": re.compile(r"batch size: (\d{1,9})\b"),
}
_EXECUTED = re.compile(r"Execution Devices:(.*)")
# Python prints ['GPU.0', '(CPU)'] or a bare NPU, and C++ prints [ GPU.0 CPU ].
_DEVICE = re.compile(r"\b[A-Z][A-Z_]+\b")
# The line under `Device info:` that names a device which the command asked for.
_ASKED = re.compile(r"\[ INFO \]\s+([NG]PU)(?:\.\d+)?\s*$")
_START = "[Step 1/"
_WORDS = (
    *(_START, "[ INFO ]", "inference requests", "Execution Devices", "Count:"),
    *("Latency", "Median:", "Average:", "AVG:", "Throughput:"),
)


@dataclass
class _Benchmark:
    asked: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    # The number and the unit, by the figure's name.
    printed: dict[str, tuple[str, str]] = field(default_factory=dict)
    throughput: str = ""


def read(file: TextIO) -> Reading:
    benchmarks = [_Benchmark()]
    for line in lines_with(file, *_WORDS):
        now = benchmarks[-1]
        if _START in line:
            benchmarks.append(_Benchmark())
        elif match := _THROUGHPUT.search(line):
            now.throughput = match[1]
            benchmarks.append(_Benchmark())
        else:
            _take(now, line)
    started = [benchmark for benchmark in benchmarks if benchmark != _Benchmark()]
    finished = [benchmark for benchmark in started if benchmark.printed or benchmark.throughput]
    if not finished:
        raise InputError(
            "benchmark_app failed, or its log is cut off before the latency. Look for its errors."
        )
    readings = times.numbered([_reading(benchmark) for benchmark in finished])
    if all(b.printed for b in finished) and not any(r.latency_ms for r in readings):
        raise times.refusal(readings[0].notes[:1])
    unfinished = len(finished) < len(started)
    notes = ["A benchmark failed or is cut off, and is left out."] if unfinished else []
    return times.joined(readings, notes)


def _take(benchmark: _Benchmark, line: str) -> None:
    if match := _TIME.search(line):
        # The same names come again for each group of input shapes, after those of the whole run.
        name = {"Latency": "Median", "AVG": "Average"}.get(match[1], match[1])
        benchmark.printed.setdefault(name, (match[2], match[3]))
    elif match := _EXECUTED.search(line):
        benchmark.devices = list(dict.fromkeys(_DEVICE.findall(match[1])))
    elif match := _ASKED.search(line):
        benchmark.asked.append(match[1])
    for name, pattern in _COUNTS.items():
        if match := pattern.search(line):
            benchmark.counts[name] = int(match[1])


def _reading(benchmark: _Benchmark) -> Reading:
    devices, printed = benchmark.devices, benchmark.printed
    reading = Reading(format="benchmark_app", runs=benchmark.counts.get("runs"))
    if figure := printed.get("Median") or printed.get("Average"):
        reading = times.timed(reading, *figure)
    accelerator = "+".join(device for device in devices if device != "CPU") or None
    shared = bool(accelerator) and "CPU" in devices
    unused = [device for device in dict.fromkeys(benchmark.asked) if device not in devices]
    notes, cause, cure = [*reading.notes], "", ""
    if reading.latency_ms:
        notes.append(f"The time is a {'median' if 'Median' in printed else 'mean'}.")
    elif not printed:
        notes.append(f"The log gives no latency, only {benchmark.throughput} frames a second.")
    if devices and unused:
        names = " and ".join(unused)
        cause = f"The command asked for the {names} too, which did not run the model."
        cure = f"Run it with `-d {unused[0]}` alone, to get that device's time or its error."
    elif shared:
        first = next(device for device in devices if device != "CPU")
        cause = f"The {accelerator} shared the work with the CPU."
        cure = f"Run it with `-d {first}` alone, to get that device's time."
    on_cpu_instead = devices == ["CPU"] and bool(unused)
    if cause and not (shared or on_cpu_instead):
        # No finding will say it.
        notes, cause, cure = [*notes, cause], "", ""
    return replace(
        reading,
        device="+".join(devices),
        accelerator=accelerator,
        device_ops=0 if on_cpu_instead else None,
        partly_on_cpu=shared,
        fallback_cause=cause,
        fallback_cure=cure,
        notes=(*notes, *_doubts(benchmark)),
    )


def _doubts(benchmark: _Benchmark) -> Iterator[str]:
    if not benchmark.devices:
        yield "The log has no line `Execution Devices`, so it doesn't say where the model ran."
    if (requests := benchmark.counts.get("requests", 1)) > 1 and benchmark.printed:
        yield (
            f"{requests} requests ran at once, so the time includes waiting for the others. "
            "For the time of one alone, pass `-hint latency`."
        )
    if (batch := benchmark.counts.get("batch", 1)) > 1:
        yield f"Each run is a batch of {batch}."
