"""Vela's placement, memory and estimate, and the answer of the file that it was given.

Operator counts are of Vela's own lowered operators. Our GB/s are decimal, while Vela prints binary
ones.
"""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from ethosu.vela import vela

from npubench.backends import native_log, precision
from npubench.backends.placement import quoted
from npubench.backends.vela.systems import System, system_of
from npubench.errors import CellError
from npubench.finding import Finding, Remedy
from npubench.importers.vela import Compiled, read_compiled
from npubench.importers.vela_advice import computes_in_floats
from npubench.models import runtime
from npubench.models.graph.macs import node_macs
from npubench.models.graph.view import DEQUANTIZE, Graph
from npubench.models.runtime import Array, Feed
from npubench.models.tflite import files
from npubench.models.tflite.convert import tflite_of
from npubench.models.tflite.interpreter import Interpreter
from npubench.models.tflite.outline import read_outline
from npubench.models.tflite.sample import write_sample
from npubench.specs import Target
from npubench.store.records import Check, Estimate, MemoryArea, Operator, Probe, Profile

_ACCURACY = "The accuracy is that of the same file in LiteRT's reference kernels."
_COMPILED_ALREADY = "ethos-u"
_REPORTS = ("--verbose-performance", "--verbose-cycle-estimate", "--show-cpu-operations")


class VelaExamination:
    def __init__(self, target: Target, model: Path, graph: Graph, scratch: Path) -> None:
        _require_compilable(model, graph)
        self._file, remarks = tflite_of(model, graph, integer_edges=True)
        self._dtypes = [graph.tensor(name).dtype for name in graph.outputs]
        self._ran = False
        system, outline = system_of(target), Graph(read_outline(self._file))
        compiled = _compile(self._file, system, scratch)
        nodes = {name: node for node in outline.nodes for name in node.output}

        def shapes(name: str) -> str:
            return outline.signature(nodes[name]) if name in nodes else ""

        def described(operator: Operator) -> Operator:
            # Vela calls every operator that it leaves to the CPU "Passthrough".
            node = nodes.get(operator.name) if operator.on_cpu else None
            op_type = node.op_type if node else operator.op_type
            if (refusal := operator.refusal) and (said := refusal.get("said")):
                in_floats = computes_in_floats(op_type, said)
                refusal = quoted("integers_only" if in_floats else refusal.kind, said)
            macs = node_macs(outline, nodes[operator.name]) if operator.name in nodes else 0
            named = replace(operator, op_type=op_type, shapes=shapes(operator.name))
            return replace(named, refusal=refusal, macs=macs)

        estimate = _estimate(target, compiled)
        memory = tuple(_memory(system, compiled, timed=estimate.ms is not None))
        layers = tuple(replace(layer, shapes=shapes(layer.name)) for layer in compiled.layers)
        built = f"{system.config} at {compiled.clock_hz / 1e6:g} MHz with {system.memory_mode}"
        # A stored file is named, so that Vela can be run on it by hand.
        stored = "/".join(self._file.parts[-3:]) + " " if model.stem == "model" else ""
        self._check = Check(
            evidence="compiled",
            operators=tuple(map(described, compiled.operators)),
            precision=precision.of_tflite(outline),
            profile=Profile(evidence="compiled", unit="cycles", operators=layers)
            if layers
            else None,
            vendor_profile=compiled.layers_csv if layers else None,
            estimate=estimate,
            memory=memory,
            weights_bytes=compiled.weights_bytes or None,
            remarks=(*_overflows(system, memory), f"Compiled {stored}for {built}.", *remarks),
        )

    def run(self, feed: Feed) -> list[Array]:
        self._ran = True
        return self._reference.answer(feed.values(), self._dtypes)

    def findings(self) -> Check:
        if self._ran:
            return replace(self._check, remarks=(*self._check.remarks, _ACCURACY))
        return self._check

    @cached_property
    def _reference(self) -> Interpreter:
        return Interpreter(self._file, "reference")


def _require_compilable(model: Path, graph: Graph) -> None:
    kinds = {node.op_type for node in graph.nodes}
    if _COMPILED_ALREADY in kinds:
        message = "Vela has compiled this file already. Give the file that it was made from."
        raise CellError("unsupported", message)
    if not files.own_file(model) and DEQUANTIZE not in kinds:
        remedies = (Remedy("schemes", name) for name in ("s8", "a16w8"))
        finding = Finding.of("rejected", Finding.of("integers_only", *remedies))
        raise CellError("unsupported", "The model has no Q/DQ nodes.", finding=finding)


def _compile(file: Path, system: System, scratch: Path) -> Compiled:
    """In the worker itself, so that the worker's time limit ends the compiler too."""
    folder, console, start = scratch / "vela", io.StringIO(), native_log.position()
    refusal = "Vela can't compile the model: {cause}."
    with runtime.failing_as("unsupported", refusal), contextlib.redirect_stdout(console):
        vela.main([str(file), "--output-dir", str(folder), *system.arguments, *_REPORTS])
    summary, layers = (
        "".join(path.read_text(errors="replace") for path in folder.glob(pattern))
        for pattern in ("*_summary_*.csv", "*_per-layer.csv")
    )
    # The reasons for a fallback are printed by native code.
    return read_compiled(native_log.since(start) + console.getvalue(), summary, layers)


def _estimate(target: Target, compiled: Compiled) -> Estimate:
    if any(operator.on_cpu for operator in compiled.operators):
        return Estimate(withheld=Finding("work_on_cpu"))
    if not compiled.cycles:
        return Estimate(withheld=Finding("no_work"))
    ms = 1000 * compiled.cycles / compiled.clock_hz
    return Estimate(chip=target.chip, ms=ms, cycles=compiled.cycles, macs=compiled.macs)


def _memory(system: System, compiled: Compiled, *, timed: bool) -> Iterator[MemoryArea]:
    areas = {area.name: area for area in compiled.memory}
    # In Sram_Only the weights are in the SRAM too, which Vela lists as on-chip flash.
    if (weights := areas.pop("On-chip flash", None)) and (sram := areas.get("SRAM")):
        areas["SRAM"] = replace(sram, used_bytes=sram.used_bytes + weights.used_bytes)
    capacities = {"SRAM": system.sram_bytes, "Off-chip flash": system.flash_bytes}
    for name, area in areas.items():
        rate = area.gb_per_s if timed else None
        yield replace(area, capacity_bytes=capacities.get(name), gb_per_s=rate)


def _overflows(system: System, memory: tuple[MemoryArea, ...]) -> Iterator[str]:
    for area in (area for area in memory if not area.fits):
        assumed = area.name == "SRAM" and system.sram_is_assumed
        yield (
            f"It does not fit: it needs {area.used_bytes / 1024:,.0f} KiB of {area.name}, and the "
            f"system {'is assumed to have' if assumed else 'has'} "
            f"{(area.capacity_bytes or 0) / 1024:,.0f} KiB"
            + (" (set arena_cache_size to yours)." if assumed else ".")
        )


def probe(target: Target, scratch: Path) -> Probe:
    compiled = _compile(write_sample(scratch), system_of(target), scratch / "probe")
    if not compiled.cycles:
        raise CellError(
            "unavailable", "Vela leaves even an 8-bit ADD to the CPU. Install ethos-u-vela again."
        )
    seen = f"Vela {metadata.version('ethos-u-vela')}, which compiled an 8-bit ADD for {target.chip}"
    return Probe(silicon=False, chip=target.chip, seen=(seen,))
