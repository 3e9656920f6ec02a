"""Placement, precision and profile of a model under any provider."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime as ort

from npubench.backends import native_log, precision, tiny
from npubench.backends.options import require_unchanged
from npubench.backends.placement import Node, Origins, count_operators, quoted
from npubench.backends.providers import complaints, known
from npubench.backends.providers.base import Requester
from npubench.backends.providers.discovery import Provider, find
from npubench.backends.providers.session import device_buffers, open_session
from npubench.backends.sessions import INFO, assigned, enable_trace, logging_at, nodes_on_device
from npubench.errors import CellError
from npubench.finding import Finding
from npubench.importers import ort_trace
from npubench.importers.kinds import work_kind
from npubench.importers.text import open_text
from npubench.models import runtime
from npubench.models.graph import qdq
from npubench.models.graph.products import is_product
from npubench.models.graph.view import DEQUANTIZE, QUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.specs import Target
from npubench.store.records import Check, Evidence, Operator, Probe, Profile

_PROFILED_RUNS = 3


class ProviderExamination:
    def __init__(
        self, request_of: Requester, target: Target, model: Path, graph: Graph, scratch: Path
    ) -> None:
        def diagnose(options: ort.SessionOptions) -> None:
            enable_trace(options, scratch)
            options.log_severity_level = INFO

        require_unchanged(target)
        self._provider = provider = find(request_of(target))
        self._origins = Origins(graph)
        if provider.known.symmetric_only:
            require_symmetric(provider.known.name, graph)
        if quirks := provider.known.quirks:
            options = {**provider.request.options, **quirks.trace_settings(scratch)}
            provider = replace(provider, request=replace(provider.request, options=options))
        # A stored probe may be out of date, so the device must be real in this process too.
        self._evidence: Evidence = (
            "measured" if target.silicon and not provider.emulation else "emulated"
        )
        start = native_log.position()
        refusal = f"The {provider.known.name} provider can't load the model: {{cause}}."
        with logging_at(INFO), runtime.failing_as("unsupported", refusal):
            self._session = open_session(provider, model, diagnose)
        self._buffers = device_buffers(provider, self._session)
        self._feed: Feed | None = None
        log = native_log.since(start)
        _require_heeded(provider, log)
        operators = self._operators(log, quirks.refusals(scratch) if quirks else {})
        self._check = Check(
            evidence="compiled", operators=operators, device_nodes=nodes_on_device(self._session)
        )

    def run(self, feed: Feed) -> list[Array]:
        self._feed = feed
        if self._buffers is None:
            return runtime.run_once(self._session, feed)
        bound = self._buffers.bind(feed)
        if self._buffers.captures:
            # The answer must come from a replay, as the times will, and not be left from before.
            bound.run()
            bound.exchange({name: np.zeros_like(array) for name, array in feed.items()})
            return bound.exchange(feed)
        bound.run()
        return bound.outputs()

    def findings(self) -> Check:
        if self._feed is None:
            return self._check
        on_host = self._provider.known == known.CPU
        for _ in range(_PROFILED_RUNS if on_host else 0):
            runtime.run_once(self._session, self._feed)
        profile = None
        with open_text(Path(self._session.end_profiling())) as trace:
            kernels = ort_trace.first_run(trace)
            # Of any other provider the trace holds the time to queue work, or one opaque block.
            if on_host:
                trace.seek(0)
                costs = ort_trace.read(trace).operators
                profile = Profile(evidence=self._evidence, unit="us", operators=costs)
        work = [kernel for kernel in kernels if work_kind(kernel.op_type) != "io"]
        sides = itertools.groupby(kernel.on_cpu for kernel in work)
        return replace(
            self._check,
            evidence=self._evidence,
            partitions=sum(not on_cpu for on_cpu, _ in sides) or None,
            precision=self._precision(work),
            profile=profile,
            remarks=tuple(filter(None, self._remarks())),
        )

    def _operators(self, log: str, traced: dict[str, str]) -> tuple[Operator, ...]:
        on_device, on_cpu = (assigned(self._session, on_cpu=side) for side in (False, True))
        if fallback := complaints.retreat(log):
            on_device, on_cpu = [], on_device + on_cpu
        unfolded = self._unfolded(on_device, on_cpu)
        refusals = dict.fromkeys(unfolded, Finding("conversion_on_cpu"))
        if error := fallback or complaints.first_error(log):
            refusals |= {name: quoted("runtime_says", error) for name, _ in on_cpu}
        refusals |= complaints.refusals(log)
        refusals |= {name: quoted("runtime_says", said) for name, said in traced.items()}
        operators = count_operators(self._origins, on_device, on_cpu, refusals, unfolded)
        if self._provider.known == known.CPU:
            return tuple(replace(operator, refusal=None) for operator in operators)
        return operators

    def _unfolded(self, on_device: list[Node], on_cpu: list[Node]) -> set[str]:
        """The Q and DQ nodes on the CPU that can't fold, since they border on the device."""
        graph, find_node = self._origins.graph, self._origins.find
        taken = {node.name for name, _ in on_device if (node := find_node(name))}
        unfolded = set()
        for name, op_type in on_cpu:
            node = find_node(name)
            if node is None or op_type not in (QUANTIZE, DEQUANTIZE):
                continue
            producer, consumers = graph.producer.get(node.input[0]), graph.consumers[node.output[0]]
            own = [producer] if op_type == QUANTIZE else consumers
            # One that converts a model's input or output has no operator of its own.
            beside = own if graph.is_folded(node) else [producer, *consumers]
            if any(other and other.name in taken for other in beside):
                unfolded.add(name)
        return unfolded

    def _precision(self, kernels: list[ort_trace.Kernel]) -> str | None:
        # A provider that compiles its part shows it as one kernel with a generated name, and may
        # compute in another type than it is given.
        if not all(kernel.op_type.isalnum() for kernel in kernels):
            return None
        computing = [kernel for kernel in kernels if work_kind(kernel.op_type) == "compute"]
        products = [kernel for kernel in computing if is_product(kernel.op_type)]
        names = []
        for kernel in products or computing:
            node = self._origins.find(kernel.name)
            name = precision.of_kernel(kernel.op_type, kernel.dtype, node)
            # This operator may allow 8-bit activations, but only the CPU is known to use them.
            if kernel.op_type == "MatMulNBits" and name.startswith("int8") and not kernel.on_cpu:
                return None
            narrowed = name == "fp32" and products and not kernel.on_cpu
            names.append(self._provider.float32 if narrowed else name)
        return precision.of_graph(names)

    def _remarks(self) -> list[str]:
        provider, name = self._provider, self._provider.known.name
        remarks = [provider.emulation]
        if self._buffers is not None:
            mixed = "Every run includes the transfers between the GPU and the CPU's operators."
            remarks.append(mixed if self._check.cpu_ops else "")
        elif provider.known != known.CPU and not provider.emulation:
            if provider.device is None:
                remarks.append(f"{name} doesn't say which hardware it used.")
            if provider.device is None or provider.device.device.type.name != "CPU":
                remarks.append("Every run includes any transfers to and from the device.")
        return remarks


def _require_heeded(provider: Provider, log: str) -> None:
    """A row is named after its options, so it must not have run without them."""
    if names := complaints.ignored(log, provider.request.settings):
        raise CellError(
            "unavailable",
            f"The {provider.known.name} provider ignores {', '.join(names)}. Remove that from "
            "`options`, and choose the device with `hardware`.",
        )


def require_symmetric(name: str, graph: Graph) -> None:
    """The provider behind it would compute any other in float, under this one's name."""
    for node in (node for node in graph.nodes if node.op_type in (QUANTIZE, DEQUANTIZE)):
        integers = node.output[0] if node.op_type == QUANTIZE else node.input[0]
        _, zero_point = qdq.encoding(graph, node) or (None, 0)
        if zero_point or graph.tensor(integers).dtype.startswith("uint"):
            raise CellError(
                "unsupported",
                f"{name} takes only signed integers with zero points of 0, and '{integers}' has "
                "others. Use a scheme with `base: s8` and `symmetric: true`.",
            )


def probe(request_of: Requester, target: Target, scratch: Path) -> Probe:
    """Start the provider on a tiny model, which is the only way to know that it can start."""
    provider = find(request_of(target))
    start = native_log.position()
    try:
        session = open_session(provider, tiny.FLOAT.write(scratch))
    except Exception as error:
        cause = complaints.first_error(native_log.since(start)) or runtime.plain_message(error)
    else:
        # A provider that fails to start may give a working session too, on the CPU. But one that
        # skips this model and logs no error may still take others.
        log = native_log.since(start)
        _require_heeded(provider, log)
        complaint = complaints.first_error(log)
        if nodes_on_device(session) or not complaint:
            return Probe(silicon=not provider.emulation, seen=provider.seen)
        cause = complaint
    name, cure = provider.known.name, provider.known.to_get_device
    if any(key.lower() in cause.lower().replace(" ", "") for key in provider.request.options):
        cure = "Check the device's `options`."
    raise CellError("unavailable", f"The {name} provider can't start: {cause}. {cure}")
