"""One row per cell."""

import hashlib
import re
import statistics
from dataclasses import asdict
from typing import Any

import pandas as pd

from npubench.analysis import (
    causes,
    ceilings,
    energy,
    fallbacks,
    latency,
    prediction,
    reasons,
    status,
    task_score,
    timing_warnings,
)
from npubench.analysis.columns import AFTER_PARAMETERS, parameter_column
from npubench.analysis.details import frame_of
from npubench.analysis.wording.accuracy import MEASURES
from npubench.analysis.words import listing
from npubench.models.schemes.catalog import scheme_of
from npubench.privacy import redact_path
from npubench.store.records import Accuracy
from npubench.store.results import Imported, Result, Study


def summary_frame(study: Study) -> pd.DataFrame:
    """The study's own cells, and then the imported rows."""
    given = [r.cell.workload.params for r in study.results] + [i.params for i in study.imported]
    params = [{parameter_column(name): value for name, value in own.items()} for own in given]
    rest = [_row(study, result) for result in study.results]
    for role, position in zip(("start", "winner"), study.start_and_winner or (), strict=False):
        rest[position]["role"] = role
    rest += map(_imported_row, study.imported)
    rows = [own | row for own, row in zip(params, rest, strict=True)]
    names = dict.fromkeys(name for own in params for name in own)
    # A parameter may have the name of another table's column, but not its type.
    return frame_of(rows, ["workload", *names, *AFTER_PARAMETERS], dict.fromkeys(names, "object"))


def _row(study: Study, result: Result) -> dict[str, Any]:
    cell, check, labels = result.cell, result.check, study.labels
    # Empty rather than None, which groupby would drop.
    compile_mode = (cell.mode or "") if cell.device.traits.compiles_each_mode else ""
    row: dict[str, Any] = {
        "workload": cell.workload.name,
        "label": labels.workload(cell),
        "scheme": cell.scheme,
        "device": cell.device.name,
        "mode": cell.mode,
        "machine": "; ".join(machine.name for machine in result.machines) or None,
        "scenario": cell.scenario,
        "compile_mode": compile_mode,
        "backend": cell.device.target.backend,
        "chip": cell.device.target.chip,
        "options": " ".join(
            f"{name}={redact_path(value).removeprefix('.../')}"
            for name, value in cell.device.target.without(check.dropped_options).options.items()
        ),
        "demands": "; ".join(demands(result)) or None,
        "status": status.status_of(result, study.gate),
        "reason": reasons.reason_of(result, study) or None,
        "macs": result.workload.macs,
        "least_bytes": result.model.least_bytes,
        "scheme_snr_db": result.model.scheme_snr_db,
        "device_snr_db": check.device_snr_db,
        "partitions": check.partitions,
        "precision": check.precision,
        "weights_bytes": check.weights_bytes,
        "rewrites": "+".join(cell.workload.rewrites) or None,
        "widened": "; ".join(result.model.widened) or None,
    }
    # A session that loaded and then failed has measured nothing, so it gets no evidence.
    if check.is_finished:
        row["evidence"] = check.evidence
    elif check.evidence == "compiled" or (
        status.why_unchecked(result, study.gate) and not check.predict_only
    ):
        row["evidence"] = "compiled"
    if check.operators:
        row |= {"device_ops": check.device_ops, "cpu_ops": check.cpu_ops}
    if check.operators and cell.device.accelerator:
        row["cpu_macs_pct"] = fallbacks.cpu_macs_pct(check.operators)
    if check.accuracy:
        origin = causes.error_origin(result)
        row |= _accuracy(check.accuracy) | {"error_origin": origin and origin.name}
    if check.traffic:
        row |= asdict(check.traffic)
    if estimate := check.estimate:
        row |= {"estimate_ms": estimate.ms, "estimate_for": estimate.chip}
        row |= {"estimate_lo_ms": estimate.lo_ms, "estimate_hi_ms": estimate.hi_ms}
        row |= {"estimate_cycles": estimate.cycles, "compiler_macs": estimate.macs}
    if check.memory:
        row["fits"] = all(area.fits for area in check.memory)
    if check.profile:
        device = f"{cell.device.name} {compile_mode}".strip()
        row["profile"] = f"profiles/{_file_name(labels.model(cell), device)}.csv"
    row |= task_score.columns(study, result)
    return row | _speed(study, result) | energy.columns(result) | prediction.columns(study, result)


def _accuracy(accuracy: Accuracy) -> dict[str, Any]:
    row = {
        name: getattr(accuracy, name)
        for name in ("mae", "max_error", "snr_db", "reference_score", "kl_divergence")
    }
    row |= {name: accuracy.value(name) for name in (*MEASURES, "least_cosine")}
    if accuracy.worst_slice:
        name, part = accuracy.worst_slice
        row |= {"part_snr_db": part.snr_db, "worst_part": f"{name}: {part.where}"}
    return row


def demands(result: Result) -> list[str]:
    """What the cell's form and scheme ask of a caller, beyond plain float buffers."""
    if result.cell.workload.kind.has_token_rates:
        # The generation loop is its caller.
        return []
    ports = (*result.model.inputs, *result.model.outputs)
    buffers = []
    scaled = (port.dtype for port in ports if port.scale is not None)
    if widths := listing(f"{dtype.removeprefix('u').removeprefix('int')}-bit" for dtype in scaled):
        buffers.append(f"{widths} buffers")
    if scheme_of(result.cell).activations == "fp16":
        buffers.append("16-bit float buffers")
    if "channels_last" in result.cell.workload.rewrites:
        buffers.append("images with their channels last")
    if any(port.continues is not None for port in ports):
        buffers.append("an output in parts, to be joined")
    return [*buffers, *result.workload.demands]


def _speed(study: Study, result: Result) -> dict[str, Any]:
    check, rounds, device = result.check, result.rounds, result.cell.device
    if (times := latency.measured(result)) is None:
        return {}
    row: dict[str, Any] = asdict(times)
    row |= {"threads": rounds[0].threads, "rounds": len(rounds)}
    row["samples"] = sum(len(r.samples_ns) for r in rounds)
    if loads := [r.load_ns / 1e6 for r in rounds if r.load_ns]:
        row["load_ms"] = statistics.median(loads)
    if rates := [r.runs / r.elapsed_s for r in rounds if r.runs and r.elapsed_s]:
        row["runs_per_s"] = statistics.median(rates)
    row["peak_memory_bytes"] = max(r.peak_memory_bytes or 0 for r in rounds) or None
    row["warnings"] = " ".join(timing_warnings.of(result).values()) or None
    if (macs := result.workload.macs) and result.cell.scenario != "cold":
        per_s = row["runs_per_s"] if latency.is_pipelined(result) else 1000 / times.latency_ms
        row["gops"] = 2 * macs * per_s / 1e9
        ceiling = ceilings.of(study, result)
        tops = {"peak_pct": device.peak_gops, "ceiling_pct": ceiling.gops if ceiling else {}}
        # Compare only with the peak of the precision used, and only if nothing fell back.
        for column, by_precision in tops.items():
            top = by_precision.get(check.precision or "")
            if top and not (device.accelerator and check.cpu_ops):
                row[column] = 100 * row["gops"] / top
    return row


def _imported_row(item: Imported) -> dict[str, Any]:
    reading = item.reading
    on_cpu = reading.cpu_ops or reading.partly_on_cpu or reading.device_ops == 0
    fallen = reading.accelerator and on_cpu
    ms, macs = reading.latency_ms, reading.macs
    return {
        "workload": item.workload,
        "label": item.label,
        "scheme": item.scheme,
        "device": item.device,
        "chip": item.chip,
        "status": "fallback" if fallen else "ok",
        "reason": " ".join([f"From {item.source.rstrip('.')}.", *reading.notes]),
        "evidence": "imported",
        "imported_ms": ms,
        "imported_gops": 2 * macs / ms / 1e6 if ms and macs else None,
        "mae": item.mae,
        **{name: getattr(reading, name) for name in ("estimate_ms", "estimate_for", "macs")},
        **{name: getattr(reading, name) for name in ("device_ops", "cpu_ops", "partitions")},
    }


def _file_name(model: str, device: str) -> str:
    """Short, legal on any system, and different for different names."""
    digest = hashlib.sha256(repr((model, device)).encode()).hexdigest()[:6]
    words = re.findall(r"[A-Za-z0-9_]+", f"{model} {device}".replace(".onnx", "").replace("=", ""))
    return "-".join(words)[-44:].lstrip("-") + f"-{digest}"
