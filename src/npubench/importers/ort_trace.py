"""ONNX Runtime's JSON trace."""

import bisect
import itertools
import math
import statistics
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TextIO

from npubench.errors import InputError
from npubench.importers import json_array, times
from npubench.importers.kinds import work_kind
from npubench.store.records import OperatorCost
from npubench.store.results import Reading

Event = Mapping[str, Any]
_SUFFIX = "_kernel_time"
_CPU = "CPUExecutionProvider"
# Providers that queue an operator's work on a GPU, and return before it is done.
_LAUNCHING = frozenset(("CUDA", "ROCM", "Dml", "WebGpu", "Js"))
_NUMPY_NAMES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Kernel:
    name: str
    op_type: str
    on_cpu: bool
    # The type of its first input, as numpy names it.
    dtype: str


def first_run(file: TextIO) -> list[Kernel]:
    """What ran, in order. The later runs of a captured graph have no kernels."""
    kernels = []
    for event in json_array.items(file):
        if event["name"] == "model_run":
            break
        if event["name"].endswith(_SUFFIX):
            args = event["args"]
            dtype = next(itertools.chain(*args.get("input_type_shape", ())), "?")
            kernel = Kernel(
                name=event["name"].removesuffix(_SUFFIX),
                op_type=args["op_name"],
                on_cpu=args.get("provider", _CPU) == _CPU,
                dtype=_NUMPY_NAMES.get(dtype, dtype),
            )
            kernels.append(kernel)
    return kernels


class _Trace:
    """A trace's runs and nodes, gathered one event at a time."""

    def __init__(self) -> None:
        self.runs_us, self._run_starts = array("d"), array("d")
        # Each node's arguments, and its microseconds in each run but the first.
        self.details: dict[str, Event] = {}
        self._host_us: dict[str, array[float]] = defaultdict(lambda: array("d"))
        # The start and then the microseconds of each kernel that a node launched on a GPU.
        self.gpu_kernels: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._orphans: set[str] = set()
        self._nodes: list[Event] = []
        self._latest_of_type: dict[str | None, str] = {}
        self.partitions = 0
        self.has_invalid_times = False

    @property
    def accelerators(self) -> list[str]:
        """The providers other than the CPU's, by their short names."""
        providers = (str(args.get("provider", "")) for args in self.details.values())
        return sorted({name.removesuffix("ExecutionProvider") for name in providers} - {"CPU", ""})

    @property
    def times_only_launches(self) -> bool:
        return not self.gpu_kernels and not _LAUNCHING.isdisjoint(self.accelerators)

    def take(self, event: Event) -> None:
        name, args = str(event.get("name")), event.get("args") or {}
        is_node = name.endswith(_SUFFIX)
        if name == "model_run":
            self._end_run(event)
        elif not is_node and event.get("cat") != "Kernel":
            return
        elif not 0 <= (us := _microseconds(event)) < math.inf:
            self.has_invalid_times = True
        elif is_node:
            op_type, index = args.get("op_name"), args.get("node_index", len(self._nodes) + 1)
            name = name.removesuffix(_SUFFIX) or f"unnamed {op_type or 'operator'} {index}"
            self._nodes.append({"name": name, "ts": float(event["ts"]), "dur": us, "args": args})
            self._latest_of_type[args.get("op_name", "?")] = name
        else:
            # Older versions name no parent, but put a kernel after the node that launched it.
            owner = args.get("parent_name", "").removesuffix(_SUFFIX)
            if not (owner := owner or self._latest_of_type.get(args.get("op_name"))):
                self._orphans.add(owner := name)
            self.gpu_kernels[owner].extend((float(event["ts"]), us))

    def costs(self) -> Iterator[OperatorCost]:
        """A node that launches GPU kernels costs their time. Its own is only that of the launch."""
        for name in (*self._host_us, *sorted(self._orphans - self._host_us.keys())):
            args = self.details.get(name, {})
            op_type = str(args.get("op_name") or "?")
            yield OperatorCost(
                name=name,
                op_type=op_type,
                kind=work_kind(op_type),
                cost=statistics.median(self._gpu_us(name) or self._host_us.get(name) or [0]),
                shapes=_shapes(args),
                on_cpu=args.get("provider") == _CPU,
            )

    def _end_run(self, event: Event) -> None:
        """An event is written when it ends, so a run's own comes after its nodes'."""
        self.runs_us.append(_microseconds(event))
        self._run_starts.append(float(event.get("ts", 0)))
        if len(self.runs_us) == 2:
            self._host_us.clear()
            self.details.clear()
        spent: dict[str, float] = defaultdict(float)
        nodes = _outermost(self._nodes)
        for node in nodes:
            spent[node["name"]] += node["dur"]
            self.details[node["name"]] = node["args"]
        for name, us in spent.items():
            self._host_us[name].append(us)
        on_device = (node["args"].get("provider", _CPU) != _CPU for node in nodes)
        self.partitions = sum(is_partition for is_partition, _ in itertools.groupby(on_device))
        self._nodes = []

    def _gpu_us(self, name: str) -> list[float]:
        """A node's GPU time in each run. A kernel may be written late, so its start decides."""
        by_run: dict[int, float] = defaultdict(float)
        kernels = self.gpu_kernels.get(name, ())
        for start, us in zip(kernels[::2], kernels[1::2], strict=True):
            by_run[bisect.bisect(self._run_starts, start)] += us
        return [us for run, us in by_run.items() if run > 1] or list(by_run.values())


def read(file: TextIO) -> Reading:
    """Each node's median microseconds per run. The first run is left out if there are more."""
    trace, notes = _Trace(), []
    with json_array.refusing_damage("the trace", "an event"):
        try:
            for event in json_array.items(file):
                trace.take(event)
        except EOFError:
            notes.append("The file is cut off; its unfinished run is left out.")
        costs = tuple(trace.costs())
    if not trace.runs_us:
        cause = "is cut off before its first run ends" if notes else "holds no run"
        raise InputError(f"the trace {cause}. Run the model, then call end_profiling().")
    providers = [str(args.get("provider", "")) for args in trace.details.values()]
    placed = bool(providers) and all(providers)
    on_cpu = providers.count(_CPU)
    compiled = any(_is_partition(name, args) for name, args in trace.details.items())
    reading = Reading(
        format="ort_trace",
        runs=len(trace.runs_us),
        latency_ms=times.median_after_first_ms(trace.runs_us),
        accelerator="+".join(trace.accelerators) or None,
        device_ops=len(providers) - on_cpu if placed and not compiled else None,
        cpu_ops=on_cpu if placed else None,
        partly_on_cpu=compiled and on_cpu > 0,
        partitions=trace.partitions or None,
        operators=() if trace.times_only_launches else costs,
        notes=tuple(times.invalid_runs(trace.runs_us)),
    )
    return times.joined([reading], [*notes, *_notes(trace, placed=placed)])


def _is_partition(name: str, args: Event) -> bool:
    """The runtime names the node of a compiled partition after its provider."""
    fused = name.startswith((f"{args.get('provider')}_", "DmlFusedNode"))
    return fused or args.get("op_name") == "EPContext"


def _notes(trace: _Trace, *, placed: bool) -> Iterator[str]:
    if trace.has_invalid_times:
        yield "An operator's time is invalid, and is left out of the shares."
    if not placed:
        yield "The trace doesn't say where the operators ran."
    if len(trace.runs_us) == 1:
        yield "There is one run only, and a first run is slower than later ones."
    if trace.gpu_kernels:
        yield "An operator's share is that of its kernels on the GPU, where the trace has them."
    elif trace.times_only_launches:
        yield (
            "The trace has no GPU kernels, so an operator's time may be only that of its launch. "
            "No shares are given."
        )
    if set(trace.accelerators) - _LAUNCHING:
        yield (
            "A provider that compiles its part shows it as one node, and the trace doesn't "
            "say whether the device was real or emulated."
        )


def _microseconds(event: Event) -> float:
    return math.nan if event["dur"] is None else float(event["dur"])


def _outermost(kernels: list[Event]) -> list[Event]:
    """Leave out the kernels inside a loop or branch: its own event already holds their time."""
    kept = []
    busy_until = -1.0
    for event in sorted(kernels, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= busy_until:
            kept.append(event)
            if event["args"].get("op_name") in ("If", "Loop", "Scan"):
                busy_until = event["ts"] + event["dur"]
    return kept


def _shapes(args: Event) -> str:
    def side(key: str) -> str:
        shapes = [shape for entry in args.get(key, ()) for shape in entry.values()]
        # Quantized kernels take a scalar scale and zero point with every operand.
        return ", ".join("x".join(map(str, shape)) for shape in shapes if shape) or "scalar"

    known = "input_type_shape" in args
    return f"{side('input_type_shape')} -> {side('output_type_shape')}" if known else ""
