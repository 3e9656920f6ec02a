"""ONNX Runtime's JSON trace."""

import json
import re
import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

from npubench.errors import InputError
from npubench.importers.kinds import work_kind
from npubench.store.records import OperatorCost
from npubench.store.results import Reading

Event = Mapping[str, Any]
_SUFFIX = "_kernel_time"
_CPU = "CPUExecutionProvider"
_CHUNK, _LONGEST_EVENT = 1 << 16, 1 << 24
_BETWEEN = re.compile(r"[\s,]*")
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Kernel:
    name: str
    op_type: str
    on_cpu: bool
    # Of its first input, as numpy names it.
    dtype: str


def first_run(file: TextIO) -> list[Kernel]:
    """What ran, in order. The later runs of a captured graph have no kernels."""
    kernels = []
    for event in _events(file):
        if event["name"] == "model_run":
            break
        if event["name"].endswith(_SUFFIX):
            args = event["args"]
            dtype = next(
                (name for entry in args.get("input_type_shape", ()) for name in entry), "?"
            )
            kernel = Kernel(
                name=event["name"].removesuffix(_SUFFIX),
                op_type=args["op_name"],
                on_cpu=args.get("provider", _CPU) == _CPU,
                dtype=_NUMPY_NAMES.get(dtype, dtype),
            )
            kernels.append(kernel)
    return kernels


def read(file: TextIO) -> Reading:
    """Each kernel's median microseconds per run. The first run is left out if there are more."""
    runs_us = array("d")
    costs: dict[str, array[float]] = defaultdict(lambda: array("d"))
    details: dict[str, Event] = {}
    kernels: list[Event] = []
    partitions, notes = None, []
    try:
        # An event is written when it ends, so a run's own comes after its kernels'.
        for event in _events(file):
            if str(event.get("name")).endswith(_SUFFIX):
                kernels.append(event)
            elif event.get("name") == "model_run":
                runs_us.append(float(event["dur"]))
                if len(runs_us) == 2:
                    costs.clear()
                spent: dict[str, float] = defaultdict(float)
                ordered = _outermost(kernels)
                for kernel in ordered:
                    name = kernel["name"].removesuffix(_SUFFIX)
                    spent[name] += float(kernel["dur"])
                    details[name] = kernel["args"]
                for name, microseconds in spent.items():
                    costs[name].append(microseconds)
                partitions, kernels = _partitions(ordered), []
    except EOFError:
        notes.append("The file is cut off; its unfinished run is left out.")
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"the trace has an event that can't be read ({error}).") from error
    if not runs_us:
        cause = "is cut off before its first run ends" if notes else "holds no run"
        raise InputError(f"the trace {cause}. Run the model, then call end_profiling().")
    providers = {name: str(details[name].get("provider", _CPU)) for name in costs}
    others = sorted(set(providers.values()) - {_CPU})
    if others:
        notes.append(
            "A provider that compiles its part shows it as one operator, and the trace doesn't "
            "say whether the device was real or emulated."
        )
    on_cpu = sum(provider == _CPU for provider in providers.values())
    return Reading(
        format="ort_trace",
        runs=len(runs_us),
        latency_ms=statistics.median(runs_us[1:] or runs_us) / 1000,
        accelerator="+".join(name.removesuffix("ExecutionProvider") for name in others) or None,
        device_ops=len(providers) - on_cpu if providers else None,
        cpu_ops=on_cpu if providers else None,
        partitions=partitions or None,
        operators=tuple(
            OperatorCost(
                name=name,
                op_type=(op_type := str(details[name].get("op_name", "?"))),
                kind=work_kind(op_type),
                cost=statistics.median(times),
                shapes=_shapes(details[name]),
                on_cpu=providers[name] == _CPU,
            )
            for name, times in costs.items()
        ),
        notes=tuple(notes),
    )


def _events(file: TextIO) -> Iterator[Event]:
    """The array's items, one at a time, so that a trace of any size fits in memory."""
    decoder = json.JSONDecoder(strict=False)
    text = file.read(_CHUNK)
    position = text.find("[") + 1
    while True:
        position = between.end() if (between := _BETWEEN.match(text, position)) else position
        if text.startswith("]", position):
            return
        try:
            event, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError:
            rest = text[position:]
            more = file.read(max(_CHUNK, len(rest)))
            if not more or len(rest) > _LONGEST_EVENT:
                raise EOFError from None
            text, position = rest + more, 0
        else:
            yield event


def _outermost(kernels: list[Event]) -> list[Event]:
    """Leave out the kernels inside a loop or branch: its own event already holds their time."""
    kept = []
    busy_until = -1
    for event in sorted(kernels, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= busy_until:
            kept.append(event)
            if event["args"].get("op_name") in ("If", "Loop", "Scan"):
                busy_until = event["ts"] + event["dur"]
    return kept


def _partitions(kernels: list[Event]) -> int:
    on_device = [kernel["args"].get("provider", _CPU) != _CPU for kernel in kernels]
    return sum(
        now and not before for before, now in zip([False, *on_device], on_device, strict=False)
    )


def _shapes(args: Event) -> str:
    def side(key: str) -> str:
        shapes = [shape for entry in args.get(key, ()) for shape in entry.values()]
        # Quantized kernels take a scalar scale and zero point with every operand.
        return ", ".join("x".join(map(str, shape)) for shape in shapes if shape) or "scalar"

    known = "input_type_shape" in args
    return f"{side('input_type_shape')} -> {side('output_type_shape')}" if known else ""
