"""Gather what the findings go by: from a study's cell, or from another tool's file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from npubench.analysis import ceilings
from npubench.analysis.findings import Facts, Roof
from npubench.analysis.latency import time_of
from npubench.analysis.status import fallback_example, other_precision
from npubench.chips import CHIPS
from npubench.results import Reading, Result, Study
from npubench.schemes.catalog import SCHEMES

_TILE = 32
# A time that stays the same while the work grows this much is suspect.
_MUCH_MORE_WORK = 4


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


def of_cells(study: Study) -> Iterator[Facts]:
    """In the order of the study's results."""
    families = defaultdict(list)
    for result in study.results:
        cell = result.cell
        families[cell.workload.name, cell.device.name, cell.mode].append(result)
    for result in study.results:
        cell = result.cell
        yield _of_cell(study, result, families[cell.workload.name, cell.device.name, cell.mode])


def _of_cell(study: Study, result: Result, family: Sequence[Result]) -> Facts:
    cell, check = result.cell, result.check
    measured = check.evidence == "measured"
    other = other_precision(result)
    siblings, smaller_by = _siblings(result, family)
    return Facts(
        evidence="measured" if measured else "compiled",
        ms=time_of(result),
        costs=check.profile.operators if measured and check.profile else (),
        accelerator=cell.device.accelerator,
        device_ops=check.device_ops if check.operators else None,
        cpu_ops=check.cpu_ops if check.operators else None,
        partitions=check.partitions,
        fallback_example=fallback_example(check),
        other_precision=f"Computed {other}, not {SCHEMES[cell.scheme].precision}." if other else "",
        traffic=check.traffic,
        macs=result.workload.macs,
        least_bytes=result.model.least_bytes,
        peak_gops=cell.device.peak_gops.get(check.precision or ""),
        roof=roof(study, result),
        off_tile=_off_tile(result),
        siblings_ms=siblings,
        smaller_by=smaller_by,
    )


def roof(study: Study, result: Result) -> Roof | None:
    """The device's own ceilings if they are known, or else a real chip's advertised figures."""
    device, precision = result.cell.device, result.check.precision or ""
    measured = result.check.evidence == "measured"
    if found := ceilings.of(study, result):
        source = "its measured ceilings" if measured else "its estimated ceilings"
        gops = found.gops.get(precision)
        return Roof(source=source, gops=gops, gb_per_s=found.gb_per_s, floor_ms=found.floor_ms)
    if measured and (chip := CHIPS.get(device.target.chip or "")):
        gops = device.peak_gops.get(precision)
        return Roof(source="its advertised peaks", gops=gops, gb_per_s=chip.memory_gb_per_s)
    return None


def _siblings(result: Result, family: Sequence[Result]) -> tuple[dict[str, float], float]:
    scheme, params = result.cell.scheme, {"pad": 1, **result.cell.workload.params}
    found: dict[str, float] = {}
    smaller_by = 1.0
    for other in family:
        theirs = {"pad": 1, **other.cell.workload.params}
        changed = {name for name in params | theirs if params.get(name) != theirs.get(name)}
        same_scheme = other.cell.scheme == scheme
        if len(changed) + (not same_scheme) != 1 or (ms := time_of(other)) is None:
            continue
        ratio = (result.workload.macs or 0) / (other.workload.macs or float("inf"))
        if not same_scheme:
            found |= (
                {"integer_io": ms}
                if scheme in ("u8", "s8") and other.cell.scheme == "u8_io"
                else {}
            )
        elif changed == {"pad"} and theirs["pad"] == _TILE:
            found["padded"] = ms
        elif ratio >= _MUCH_MORE_WORK and ratio > smaller_by:
            found["smaller"], smaller_by = ms, ratio
    return found, smaller_by


def _off_tile(result: Result) -> tuple[int, ...]:
    sizes = {
        int(size)
        for operator in result.check.operators
        if operator.op_type in ("MatMul", "Gemm") and not operator.on_cpu
        for pair in re.findall(r"(\d+)x(\d+)(?![x\d])", operator.shapes)
        for size in pair
    }
    return tuple(sorted(size for size in sizes if size > _TILE and size % _TILE))
