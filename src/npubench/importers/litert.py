"""LiteRT (TensorFlow Lite) logs, plain or inside logcat."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import delegates, times
from npubench.importers.delegates import Attempt, Attempts, Stage
from npubench.importers.text import lines_with
from npubench.store.results import Reading

_MEAN = re.compile(rf"Inference timings in us:.*Inference \(avg\): ({times.PRINTED})")
# As the benchmark_model of LiteRT 2 prints it.
_MEAN_MS = re.compile(rf"Inference \(avg\):\s+({times.PRINTED}) ms(?: \((\d+) runs)?")
_COUNT = re.compile(r"\bcount=(\d+) (?:first|curr)=")
_THREADS = re.compile(r"#threads used for CPU inference: \[(\d+)\]")
_QNN_BACKEND = re.compile(r"delegate options: .*backend_type: ?(gpu)")
_REFUSED = re.compile(r"\b(?!ERROR|INFO|WARNING)[A-Z][A-Z_\d]+: (?!Following|Next).*supported.*")
_CUT_OFF = re.compile(r"Replacing \d+|Partitioned subgraph<|Inference (?:timings in us|\(avg)")
_WORDS = ("Replacing ", "Inference ", "count=", "STARTING!", "#threads", "supported")
# A log of an app that loads a model again and again must not fill the memory.
_MOST_ATTEMPTS = 1000


@dataclass
class _Benchmark:
    """What the log says up to a mean time, or up to its end."""

    attempts: Attempts = field(default_factory=Attempts)
    mean: str = ""
    unit: str = "us"
    runs: int | None = None
    threads: int | None = None
    qnn_on_gpu: bool = False
    # The operators that the GPU delegate lists as unsupported. None until it begins that list.
    refused: list[str] | None = None


def read(file: TextIO) -> Reading:
    benchmarks, notes = [_Benchmark()], []
    for line in lines_with(file, *_WORDS, *delegates.WORDS):
        now = benchmarks[-1]
        if len(now.attempts.all) > _MOST_ATTEMPTS:
            raise InputError(f"the log applies over {_MOST_ATTEMPTS:,} delegates. Cut out one run.")
        if now.attempts.take(line):
            continue
        if match := _MEAN.search(line):
            now.mean = match[1]
            benchmarks.append(_Benchmark())
        elif match := _MEAN_MS.search(line):
            now.mean, now.unit, now.runs = match[1], "ms", int(match[2] or 0) or now.runs
            benchmarks.append(_Benchmark())
        elif "STARTING!" in line and any(attempt.works for attempt in now.attempts.all):
            benchmarks.append(_Benchmark())
        elif _CUT_OFF.search(line):
            notes = ["A line about a delegate or a time is cut off, and is left out."]
        else:
            _take_detail(now, line)
    told = [own for own in benchmarks if own.mean or any(map(_has_outcome, own.attempts.all))]
    if not told and notes:
        raise InputError("the LiteRT log is cut off in the line that matters. Copy it again.")
    if not told:
        return _reading(benchmarks[-1])
    if len(told) > 1:
        notes.append(f"The log holds {len(told)} benchmarks, and each has its own result.")
    return times.joined(times.numbered([_reading(benchmark) for benchmark in told]), notes)


def _take_detail(benchmark: _Benchmark, line: str) -> None:
    if match := _COUNT.search(line):
        benchmark.runs = int(match[1])
    elif match := _THREADS.search(line):
        benchmark.threads = int(match[1])
    elif _QNN_BACKEND.search(line):
        benchmark.qnn_on_gpu = True
    elif "not supported by GPU delegate" in line:
        benchmark.refused = []
    elif benchmark.refused == [] and (match := _REFUSED.search(line)):
        benchmark.refused.append(match[0].strip())


def _has_outcome(attempt: Attempt) -> bool:
    return attempt.stage > Stage.CREATED or bool(attempt.failure)


def _reading(benchmark: _Benchmark) -> Reading:
    for attempt in benchmark.attempts.all:
        if benchmark.qnn_on_gpu and attempt.name == "QNN":
            attempt.place = "GPU"
    attempts = list(filter(_has_outcome, benchmark.attempts.all))
    working = [attempt for attempt in attempts if attempt.works and attempt.place]
    reading = _accelerated(working) if working else _not_accelerated(attempts)
    if benchmark.refused and not reading.fallback_cause:
        cause = f"The GPU delegate's first complaint: {benchmark.refused[0].rstrip('.')}."
        reading = replace(reading, fallback_cause=cause)
    if benchmark.mean:
        reading = times.timed(reading, benchmark.mean, benchmark.unit)
    ms, notes = reading.latency_ms, [*reading.notes]
    if ms and reading.device_ops == 0:
        notes.append("The time is the CPU's.")
    if working:
        notes += _doubts(attempts, working)
    if not attempts and (ms or not benchmark.mean):
        notes.append("No line says that a delegate took any node, so nothing proves acceleration.")
    return replace(
        reading,
        runs=benchmark.runs if ms else None,
        threads=benchmark.threads,
        parts=tuple(_row(attempt) for attempt in attempts),
        notes=tuple(dict.fromkeys(notes)),
    )


def _accelerated(working: list[Attempt]) -> Reading:
    taken = [attempt.taken_ops for attempt in working]
    # Where one delegate takes what another left, the second's count includes the first's nodes.
    left: list[int | None] = []
    for position, attempt in enumerate(working):
        if position and attempt.follows(working[position - 1]):
            left[-1] = max((left[-1] or 0) - (attempt.taken or 0), 0)
        else:
            left.append(attempt.left)
    device_ops, cpu_ops = _sum(taken), _sum(left)
    fell_back = any(a.whole is False or a.left for a in working) if cpu_ops is None else cpu_ops > 0
    return Reading(
        format="litert_log",
        accelerator="+".join(dict.fromkeys(str(attempt.accelerator) for attempt in working)),
        device_ops=device_ops,
        cpu_ops=cpu_ops,
        partly_on_cpu=fell_back and None in (device_ops, cpu_ops),
        partitions=working[0].pieces if len(working) == 1 else None,
    )


def _not_accelerated(attempts: list[Attempt]) -> Reading:
    if not attempts:
        return Reading(format="litert_log")
    tried = [attempt for attempt in attempts if attempt.place]
    failed = [attempt for attempt in tried if attempt.failure] or [a for a in attempts if a.failure]
    on_cpu = [attempt for attempt in attempts if attempt.works and attempt.nodes]
    # Attempts that came to nothing are usually on one model, so their nodes are not added up.
    counted = on_cpu or [attempt for attempt in attempts if attempt.model_ops][-1:]
    reading = Reading(
        format="litert_log",
        accelerator="+".join(dict.fromkeys(str(attempt.accelerator) for attempt in tried)) or None,
        device_ops=0,
        cpu_ops=_sum([attempt.model_ops for attempt in counted]),
    )
    if not failed:
        return reading
    return replace(
        reading,
        fallback_cause=" ".join(["Nothing was accelerated.", *dict.fromkeys(map(_why, failed))]),
        fallback_cure="Check that the delegate's libraries are on the device and match the "
        "runtime's version, and that it takes the model's types and shapes.",
    )


def _doubts(attempts: list[Attempt], working: list[Attempt]) -> Iterator[str]:
    for attempt in attempts:
        if attempt.failure:
            yield f"{_why(attempt)} That attempt counts for nothing."
    if len(working) > 1:
        yield "The log holds several models or delegates; the counts are their sums."
    if any(attempt.takes_partitions and not attempt.selected for attempt in working):
        yield "Each node on the NPU is a compiled partition, whose operators the log doesn't count."
    if any(attempt.name == "NNAPI" for attempt in working):
        yield "NNAPI chooses a device by itself, and that may be the CPU."
    if any(attempt.place == attempt.name not in ("GPU", "NNAPI") for attempt in working):
        yield "The log doesn't say what hardware the delegate used."


def _title(attempt: Attempt) -> str:
    return f"{attempt.name} delegate".strip()


def _why(attempt: Attempt) -> str:
    return f"The {_title(attempt)} failed: {attempt.failure.rstrip('.: ')}."


def _row(attempt: Attempt) -> Reading:
    """A row for the table of the log's delegates."""
    name = attempt.printed or _title(attempt)
    if attempt.works and attempt.place:
        return replace(_accelerated([attempt]), name=name)
    name += " (failed)" if attempt.failure else ""
    return Reading(
        format="litert_log",
        name=name,
        accelerator=attempt.accelerator,
        device_ops=0,
        cpu_ops=attempt.model_ops,
    )


def _sum(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known and len(known) == len(counts) else None
