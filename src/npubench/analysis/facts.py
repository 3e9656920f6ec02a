"""Gather the facts for the findings, from a study's cell, or from another tool's file."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator

from npubench.analysis import ceilings, expectation, fallbacks, latency, parts, ratios
from npubench.analysis.findings import Facts, Finding, Roof, findings
from npubench.analysis.latency import time_of
from npubench.analysis.status import diagnosis, other_precision
from npubench.config.scenarios import BACK_TO_BACK
from npubench.hardware.chips import CHIPS
from npubench.models.schemes.catalog import INTEGERS, bits, precision, scheme_of
from npubench.store.results import Reading, Result, Study

# A time that stays the same while the work grows this much is suspect.
_MUCH_MORE_WORK = 4
# So is an estimate that falls by the second factor while the work grows by the first.
_CLEARLY_MORE_WORK, _CLEARLY_SLOWER = 1.5, 1.1


def of_reading(reading: Reading) -> Facts:
    return Facts(
        evidence=reading.evidence,
        ms=reading.latency_ms or reading.estimate_ms,
        accelerator_ms=reading.accelerator_ms,
        costs=reading.operators,
        accelerator=reading.accelerator,
        device_ops=reading.device_ops,
        cpu_ops=reading.cpu_ops,
        partitions=reading.partitions,
        waiting_share=reading.waiting_share,
        macs=reading.macs,
    )


class TimedCells:
    """An index of the cells with a time, to find those that differ from a cell in one setting."""

    def __init__(self, study: Study) -> None:
        timed = [(result, ms) for result in study.results if (ms := time_of(result)) is not None]
        # With one parameter left open: the work and the time of each member.
        self._lines: dict[Hashable, list[tuple[int, float]]] = defaultdict(list)
        for result, ms in timed:
            for name in result.cell.workload.params if result.workload.macs else ():
                own = result.workload.macs or 0, ms
                self._lines[self._key(result, **{name: None})].append(own)
        self._exact = {self._key(r): ms for r, ms in timed if not self.is_too_fast(r)}

    def is_too_fast(self, result: Result) -> bool:
        """Whether it gets that finding. In any other scenario, whether it beats the peak."""
        ms, measured = time_of(result), result.check.evidence == "measured"
        has_one_time = not result.cell.workload.kind.has_token_rates
        if ms is None and latency.is_measured(result) and has_one_time:
            ms = ratios.compared_ms(result)
        facts = Facts(
            evidence="measured" if measured else "compiled",
            ms=ms,
            macs=result.workload.macs,
            peak_gops=result.cell.device.peak_gops.get(result.check.precision or ""),
            siblings_ms=self._smaller(result)[0],
            outdone=self.outdone(result),
        )
        return any(finding.kind == "too_fast" for finding in findings(facts))

    def siblings(self, result: Result) -> tuple[dict[str, float], float]:
        cell, found = result.cell, {}
        if cell.scheme in ("u8", "s8"):
            found["integer_io"] = self._exact.get(self._key(result, "u8_io"))
        if (tile := cell.device.traits.tile) and cell.workload.params.get("pad") != tile:
            found["padded"] = self._exact.get(self._key(result, pad=tile))
        smaller, smaller_by = self._smaller(result)
        return {name: ms for name, ms in found.items() if ms} | smaller, smaller_by

    def outdone(self, result: Result) -> tuple[float, float] | None:
        """The slowest cell that does clearly less work than this one, if it is clearly slower."""
        own_macs, own_ms = result.workload.macs or 0, time_of(result)
        slower = [
            (own_macs / macs, ms)
            for macs, ms in self._neighbours(result)
            if own_ms and own_macs >= _CLEARLY_MORE_WORK * macs and ms > _CLEARLY_SLOWER * own_ms
        ]
        return max(slower, key=lambda pair: pair[1], default=None)

    def _smaller(self, result: Result) -> tuple[dict[str, float], float]:
        macs, ms = min(self._neighbours(result), default=(0, 0))
        smaller_by = (result.workload.macs or 0) / macs if macs else 1.0
        return {"smaller": ms} if smaller_by >= _MUCH_MORE_WORK else {}, smaller_by

    def _neighbours(self, result: Result) -> Iterator[tuple[int, float]]:
        for name in result.cell.workload.params:
            yield from self._lines.get(self._key(result, **{name: None}), ())

    @staticmethod
    def _key(result: Result, scheme: str | None = None, /, **changes: int | None) -> Hashable:
        cell = result.cell
        params = frozenset({"pad": 1, **cell.workload.params, **changes}.items())
        place = cell.device.name, cell.mode, cell.scenario
        spec = cell.workload
        graph = repr(
            (spec.name, spec.file, spec.revision, spec.shapes, spec.types, spec.outputs, spec.pins)
        )
        return graph, spec.rewrites, scheme or cell.scheme, params, place


def doubted(study: Study) -> frozenset[int]:
    """The positions of the cells that are too fast to be true. No such time may lead.

    Work that is skipped in one scenario is skipped in all, so the doubt holds for each of them.
    """
    timed = TimedCells(study)
    set_ups = [(study.labels.model(r.cell), r.cell.device.name, r.cell.mode) for r in study.results]
    pairs = zip(set_ups, study.results, strict=True)
    too_fast = {set_up for set_up, result in pairs if timed.is_too_fast(result)}
    return frozenset(position for position, set_up in enumerate(set_ups) if set_up in too_fast)


def of_cell(study: Study, result: Result, timed: TimedCells) -> Facts:
    cell, check = result.cell, result.check
    measured = check.evidence == "measured"
    # The profile is of runs back to back, so it can't explain a cold start.
    steady = cell.scenario == BACK_TO_BACK
    other = other_precision(result)
    siblings, smaller_by = timed.siblings(result)
    return Facts(
        evidence="measured" if measured else "compiled",
        ms=time_of(result),
        costs=check.profile.operators if measured and steady and check.profile else (),
        accelerator=cell.device.accelerator,
        device_ops=check.device_ops if check.operators else None,
        cpu_ops=check.cpu_ops if check.operators else None,
        partitions=check.partitions,
        fallback_causes=fallbacks.causes(check.operators),
        fallback_cure=fallbacks.next_step(check.operators),
        cpu_macs_pct=fallbacks.cpu_macs_pct(check.operators),
        inaccuracy=_inaccuracy(study, result),
        others=[*expectation.findings(study, result), *parts.findings(check)],
        narrowed=[one for one in check.operators if one.narrowed and not other],
        other_precision=f"Computed {other}, not {precision(scheme_of(cell))}." if other else "",
        traffic=check.traffic,
        macs=result.workload.macs,
        least_bytes=result.model.least_bytes,
        peak_gops=cell.device.peak_gops.get(check.precision or ""),
        roof=roof(study, result),
        tile=cell.device.traits.tile,
        off_tile=_off_tile(result),
        siblings_ms=siblings,
        smaller_by=smaller_by,
        outdone=None if measured else timed.outdone(result),
        native_edges=_native_edges(result),
        can_pad=cell.workload.file is None and cell.workload.name == "matmul",
    )


def _native_edges(result: Result) -> str:
    scheme = scheme_of(result.cell)
    if result.cell.scheme in ("u8", "s8"):
        return Facts.native_edges
    if scheme.activations in INTEGERS:
        width = bits(scheme.activations)
        return f"{width}-bit integer inputs and outputs (a scheme with `edges: integer`)"
    if scheme.activations == "fp32":
        return "16-bit float inputs and outputs (scheme fp16)"
    return "inputs and outputs in the type that the device computes in"


def _inaccuracy(study: Study, result: Result) -> Finding | None:
    if (found := diagnosis(result, study)) is None:
        return None
    evidence = result.check.evidence or "compiled"
    return Finding(found.kind, None, None, evidence, found.detail, found.next_step)


def roof(study: Study, result: Result) -> Roof | None:
    """The device's own ceilings if they are known, or else a real chip's advertised peaks."""
    device, precision = result.cell.device, result.check.precision or ""
    measured = result.check.evidence == "measured"
    if found := ceilings.of(study, result):
        source = "its measured ceilings" if device.target.silicon else "its estimated ceilings"
        gops = found.gops.get(precision)
        return Roof(source=source, gops=gops, gb_per_s=found.gb_per_s, floor_ms=found.floor_ms)
    if measured and (chip := CHIPS.get(device.target.chip or "")):
        gops = device.peak_gops.get(precision)
        return Roof(source="its advertised peaks", gops=gops, gb_per_s=chip.memory_gb_per_s)
    return None


def _off_tile(result: Result) -> tuple[int, ...]:
    tile = result.cell.device.traits.tile
    sizes = {
        int(size)
        for operator in result.check.operators
        if operator.op_type in ("MatMul", "Gemm") and not operator.on_cpu
        for pair in re.findall(r"(\d+)x(\d+)(?![x\d])", operator.shapes)
        for size in pair
    }
    return tuple(sorted(size for size in sizes if tile and size > tile and size % tile))
