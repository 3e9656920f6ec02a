"""Gather the facts for the findings, from a study's cell, or from another tool's file."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from npubench.analysis import ceilings, expectation, fallbacks, latency, parts, ratios
from npubench.analysis.findings import FLOAT_EDGES, Facts, Roof
from npubench.analysis.latency import time_of
from npubench.analysis.remedies import schemes
from npubench.analysis.status import diagnosis, other_precision
from npubench.backends.catalog import CHIPS
from npubench.config.scenarios import BACK_TO_BACK
from npubench.finding import Finding
from npubench.models.schemes.catalog import INTEGERS, bits, scheme_of
from npubench.store.results import Reading, Result, Study

# A time that stays the same while the work grows this much is suspect.
_MUCH_MORE_WORK = 4
# So is an estimate that falls by the second factor while the work grows by the first.
_CLEARLY_MORE_WORK, _CLEARLY_SLOWER = 1.5, 1.1


def of_reading(reading: Reading) -> Facts:
    fallback = Finding.of("fallback", planned=reading.evidence == "compiled")
    if reading.fallback_cause:
        told = Finding.of("stated", detail=reading.fallback_cause, advice=reading.fallback_cure)
        fallback = fallback.having(told, told=True)
    return Facts(
        evidence=reading.evidence,
        ms=reading.latency_ms or reading.estimate_ms,
        accelerator_ms=reading.accelerator_ms,
        costs=reading.operators,
        accelerator=reading.accelerator,
        device_ops=reading.device_ops,
        cpu_ops=reading.cpu_ops,
        partitions=reading.partitions,
        fallback=fallback,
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
        ms, has_one_time = time_of(result), not result.cell.workload.kind.has_token_rates
        if ms is None and latency.is_measured(result) and has_one_time:
            ms = ratios.compared_ms(result)
        return any(self.too_fast(result, ms))

    def too_fast(self, result: Result, ms: float | None) -> Iterator[Finding]:
        if not ms or not (macs := result.workload.macs):
            return
        # How many times less work each neighbour does, and its time.
        others = [(macs / work, other_ms) for work, other_ms in self._neighbours(result)]
        if result.check.evidence != "measured":
            smaller = (other for other in others if other[0] >= _CLEARLY_MORE_WORK)
            less, other_ms = max(smaller, key=lambda other: other[1], default=(1, 0))
            if other_ms > _CLEARLY_SLOWER * ms:
                yield Finding.of("too_fast.estimate", ms=ms, less=less, other_ms=other_ms)
            return
        less, least_ms = max(others, key=lambda other: (other[0], -other[1]), default=(1, 0))
        peak = result.cell.device.peak_gops.get(result.check.precision or "")
        if peak and (rate := 2 * macs / ms / 1e6) > peak:
            yield Finding.of("too_fast", rate=rate, peak=peak)
        elif less >= _MUCH_MORE_WORK and ms < 1.1 * least_ms:
            yield Finding.of("too_fast", less=less)

    def ms_with(self, result: Result, scheme: str | None = None, **params: int) -> float | None:
        """The time of the same cell in another scheme, or with other parameters."""
        return self._exact.get(self._key(result, scheme, **params))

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
    doubtful = {set_up for set_up, result in pairs if timed.is_too_fast(result)}
    return frozenset(position for position, set_up in enumerate(set_ups) if set_up in doubtful)


def of_cell(study: Study, result: Result, timed: TimedCells) -> Facts:
    cell, check = result.cell, result.check
    measured = check.evidence == "measured"
    # The profile is of runs back to back, so it can't explain a cold start.
    steady = cell.scenario == BACK_TO_BACK
    ms, tile = time_of(result), cell.device.traits.tile
    doubts, unpadded = timed.too_fast(result, ms), cell.workload.params.get("pad") != tile
    return Facts(
        evidence="measured" if measured else "compiled",
        ms=ms,
        costs=check.profile.operators if measured and steady and check.profile else (),
        accelerator=cell.device.accelerator,
        device_ops=check.device_ops if check.operators else None,
        cpu_ops=check.cpu_ops if check.operators else None,
        partitions=check.partitions,
        fallback=fallbacks.finding(check.operators),
        cpu_macs_pct=fallbacks.cpu_macs_pct(check.operators),
        inaccuracy=diagnosis(result, study),
        others=[*expectation.findings(study, result), *parts.findings(check), *doubts],
        narrowed=[operator for operator in check.operators if operator.narrowed],
        other_precision=other_precision(result),
        traffic=check.traffic,
        macs=result.workload.macs,
        least_bytes=result.model.least_bytes,
        roof=roof(study, result),
        tile=tile,
        off_tile=_off_tile(result),
        integer_io_ms=timed.ms_with(result, "u8_io") if cell.scheme in ("u8", "s8") else None,
        padded_ms=timed.ms_with(result, pad=tile) if tile and unpadded else None,
        edges=_edges(result),
        can_pad=cell.workload.file is None and cell.workload.name == "matmul",
    )


def _edges(result: Result) -> Finding:
    activations = scheme_of(result.cell).activations
    if result.cell.scheme in ("u8", "s8"):
        return FLOAT_EDGES
    if activations == "fp32":
        return Finding.of("converted_edges", *schemes("fp16"), floats=True)
    width = bits(activations) if activations in INTEGERS else None
    return Finding.of("converted_edges", bits=width)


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
    sizes = {size for op in result.check.operators if not op.on_cpu for size in op.matrix_sizes}
    return tuple(sorted(size for size in sizes if tile and size > tile and size % tile))
