"""What llama.cpp's llama-bench prints: its Markdown table, or its CSV, JSON or JSON lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TextIO

from npubench.config.scenarios import DECODE, PREFILL
from npubench.errors import InputError
from npubench.grouping import grouped
from npubench.importers import times
from npubench.importers.text import csv_rows, lines_with, number_or_nan, table_lines, to_number
from npubench.store.results import Reading, TokenRate

# One test, under the names that the CSV and the JSON have.
Test = Mapping[str, Any]

FORMAT = "llama_bench"
_UNITS = {"MiB": 2**20, "GiB": 2**30, "M": 1e6, "B": 1e9}
_COUNTS = ("n_prompt", "n_gen", "n_depth")
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: @ d(\d+))?")
_LONG_NAMES = {"model": "model_type", "backend": "backends", "threads": "n_threads"}
_LONG_NAMES |= {"ngl": "n_gpu_layers", "dev": "devices"}
# What differs between the tests of one set-up.
_PER_TEST = re.compile(r"n_prompt|n_gen|n_depth|test_time|avg_.*|stddev_.*|samples_.*")
# llama.cpp's backends and devices, by the unit that they use.
_UNIT_NAMES = {
    "CPU": re.compile(r"CPU|BLAS|ZenDNN|Accelerate|AMX|none", re.IGNORECASE),
    "NPU": re.compile(r"HTP|Hexagon|QNN|CANN", re.IGNORECASE),
    "GPU": re.compile(r"GPU|OpenCL|Vulkan|CUDA|Metal|MTL|ROCm|HIP|SYCL|MUSA", re.IGNORECASE),
}
# Before late 2024, the CSV and the JSON had a flag for each backend.
_FLAGS = ("cuda", "opencl", "vulkan", "metal", "sycl")
# llama-bench's old default for -ngl, which stands for all layers.
_ALL_LAYERS = 99


def read_table(file: TextIO) -> Reading:
    return _reading(_table_tests(lines_with(file, "|")))


def read_csv(file: TextIO) -> Reading:
    rows, cut_off = csv_rows(table_lines(file), "avg_ts")
    # A spreadsheet's row of totals names no model.
    tests = (row for row in rows if row.get("model_type") != "")
    return _reading(tests, ["The last test is cut off, and is left out."] if cut_off else [])


def read_json(file: TextIO) -> Reading:
    """Each test is an object with no other inside it. Lines of a log may lie between them."""
    try:
        objects = re.findall(r'\{[^{}]*"avg_ts"[^{}]*\}', file.read())
        return _reading([json.loads(text) for text in objects])
    except json.JSONDecodeError as error:
        raise InputError(f"llama-bench's JSON is damaged: {error.msg}.") from error


def _table_tests(lines: Iterable[str]) -> Iterator[Test]:
    header: list[str] = []
    seen: Counter[str] = Counter()
    for line in lines:
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if "t/s" in cells and "test" in cells:
            header = cells
        elif header and len(cells) == len(header):
            row = dict(zip(header, cells, strict=True))
            if (test := _TEST.fullmatch(row.pop("test"))) and (test[1] or test[2]):
                counts = zip(_COUNTS, test.groups("0"), strict=True)
                # A Windows console may have garbled the ± that follows the rate.
                numbers = {"avg_ts": row.pop("t/s").partition(" ")[0], **dict(counts)}
                numbers["model_size"] = _amount(row.pop("size", ""))
                numbers["model_n_params"] = _amount(row.pop("params", ""))
                settings = {_LONG_NAMES.get(name, name): text for name, text in row.items()}
                # A test that comes again is another set-up, which differs in a hidden column.
                seen[key := repr((settings, test[0]))] += 1
                yield settings | numbers | {"run": seen[key]}


def _amount(text: str) -> str:
    digits, _, unit = text.partition(" ")
    return str(round(to_number(digits, "a size") * _UNITS[unit])) if unit in _UNITS else ""


def _reading(tests: Iterable[Test], notes: Iterable[str] = ()) -> Reading:
    def settings(test: Test) -> dict[str, str]:
        return {name: str(value) for name, value in test.items() if not _PER_TEST.fullmatch(name)}

    groups = grouped(tests, lambda test: repr(settings(test)))
    if not groups:
        raise InputError("llama-bench's output holds no finished test. Run it again.")
    set_ups = [settings(group[0]) for group in groups]
    # The model's name says those that start with `model_`.
    names = dict.fromkeys(name for own in set_ups for name in own if not name.startswith("model_"))
    varied = [name for name in names if len({own.get(name) for own in set_ups}) > 1]
    readings = [_set_up(group, varied) for group in groups]
    if not any(reading.rates for reading in readings):
        raise times.refusal([note for reading in readings for note in reading.notes][:3])
    if len(readings) == 1:
        return times.noted(readings[0], *notes)
    return Reading(format=FORMAT, parts=tuple(readings), notes=tuple(notes))


def _set_up(tests: list[Test], varied: list[str]) -> Reading:
    first, rates, notes = tests[0], [], []
    for test in tests:
        prompt, generated, depth = (_whole(test, name) for name in _COUNTS)
        rate = number_or_nan(printed := str(test["avg_ts"]))
        if not times.is_positive(rate) or not (prompt or generated):
            notes.append(f"A test's rate is invalid: it is {printed}, and must be above zero.")
        elif prompt and generated:
            notes.append("A test that times a prompt and generation together is left out.")
        else:
            rates.append(TokenRate(PREFILL if prompt else DECODE, prompt + generated, depth, rate))
    words = [str(first.get("model_type", "")), *(f"{n}={first[n]}" for n in varied if n in first)]
    units = _units(first, repeated="run" in varied)
    if "CPU" in units and len(units) > 1:
        notes.append(
            "With a BLAS backend the table leaves out ngl, which is 0 for a run on the CPU. "
            "The output of `-o csv` has it."
        )
    layers = str(first.get("n_gpu_layers"))
    if units != ["CPU"] and layers.isdecimal() and int(layers) < _ALL_LAYERS:
        notes.append(f"With ngl {layers}, any further layers ran on the CPU.")
    return Reading(
        format=FORMAT,
        name=" ".join(words).strip(),
        threads=_whole(first, "n_threads") or None,
        accelerator=None if units == ["CPU"] else " or ".join(units) or None,
        device=" or ".join(units),
        device_is_unsure=len(units) > 1,
        rates=tuple(rates),
        parameters=_whole(first, "model_n_params") or None,
        weights_bytes=_whole(first, "model_size") or None,
        processor=f"{first.get('cpu_info', '')} {first.get('gpu_info', '')}".strip(),
        notes=tuple(dict.fromkeys(notes)),
    )


def _whole(test: Test, name: str) -> int:
    return max(int(to_number(str(test.get(name) or 0), name, whole=True)), 0)


def _units(test: Test, *, repeated: bool) -> list[str]:
    """The units that may have run a test. A build lists all its backends, whichever it used."""
    if str(test.get("n_gpu_layers")) == "0":
        return ["CPU"]
    devices = str(test.get("devices") or "auto")
    flags = [flag for flag in _FLAGS if str(test.get(flag)).lower() in ("1", "true")]
    backends = str(test.get("backends", ",".join(flags) or ("CPU" if "cuda" in test else "")))
    names = re.findall(r"[^,/+\s]+", backends if devices == "auto" else devices)
    units = {_unit(name) for name in names}
    # Older builds list RPC even without a server.
    others = sorted(units - {"CPU", "RPC"} or units - {"CPU"}, reverse=True)
    # The table has no ngl where a backend is BLAS, so the test may have had -ngl 0.
    hidden = "n_gpu_layers" not in test and _UNIT_NAMES["CPU"].search(backends)
    if units == {"CPU"} or (hidden and (devices == "auto" or repeated)):
        return ["CPU", *others]
    return others


def _unit(name: str) -> str:
    """A backend that we don't know, or that drives several units, keeps its own name."""
    return next((unit for unit, pattern in _UNIT_NAMES.items() if pattern.search(name)), name)
