"""One row per cell."""

import hashlib
import re
from dataclasses import asdict
from typing import Any

import pandas as pd

from npubench.analysis import latency, status
from npubench.labels import Labels
from npubench.records import Result, Study

_AFTER_PARAMETERS = (
    *("scheme", "device", "mode", "status", "reason", "evidence"),
    *("latency_ms", "latency_lo_ms", "latency_hi_ms", "min_ms", "max_ms", "mean_ms"),
    *("gops", "peak_pct", "estimate_ms", "estimate_for", "estimate_lo_ms", "estimate_hi_ms"),
    *("device_ops", "cpu_ops", "partitions", "precision"),
    *("mae", "max_error", "snr_db", "scheme_snr_db", "device_snr_db", "error_origin"),
    *("read_bytes", "write_bytes", "spill_bytes", "fill_bytes", "least_bytes", "macs"),
    *("backend", "chip", "threads", "rounds", "samples", "label", "profile"),
)
_COUNTS = re.compile(r".*_(ops|bytes)|partitions|macs|threads|rounds|samples")
_REALS = re.compile(r".*_(ms|db|pct)|gops|mae|max_error")


def parameter_column(name: str) -> str:
    """A model's dimension may be called anything, even `mode`."""
    return f"param_{name}" if name in ("workload", *_AFTER_PARAMETERS) else name


def summary_frame(study: Study) -> pd.DataFrame:
    """Row i is `study.results[i]`."""
    labels = Labels(result.cell for result in study.results)
    params = [
        {parameter_column(name): value for name, value in result.cell.workload.params.items()}
        for result in study.results
    ]
    rows = [
        own | _row(result, labels, study.min_snr_db)
        for own, result in zip(params, study.results, strict=True)
    ]
    names = dict.fromkeys(name for own in params for name in own)
    # As objects first: a column with gaps would otherwise turn its whole numbers into floats.
    frame = pd.DataFrame(rows, columns=["workload", *names, *_AFTER_PARAMETERS], dtype=object)
    types = {c: "Int64" for c in _AFTER_PARAMETERS if _COUNTS.fullmatch(c)}
    return frame.astype(types | {c: "float64" for c in _AFTER_PARAMETERS if _REALS.fullmatch(c)})


def _row(result: Result, labels: Labels, min_snr_db: float) -> dict[str, Any]:
    cell, check = result.cell, result.check
    state, reason = status.judge(result, min_snr_db)
    row: dict[str, Any] = {
        "workload": cell.workload.name,
        "label": labels.workload(cell),
        "scheme": cell.scheme,
        "device": cell.device.name,
        "mode": cell.mode,
        "backend": cell.device.target.backend,
        "chip": cell.device.target.chip,
        "status": state,
        "reason": reason or None,
        "macs": result.workload.macs,
        "least_bytes": result.model.least_bytes,
        "scheme_snr_db": result.model.scheme_snr_db,
        "device_snr_db": check.device_snr_db,
        "partitions": check.partitions,
        "precision": check.precision,
        # A CPU session that loaded and then failed has measured nothing.
        "evidence": check.evidence if check.accuracy or check.evidence == "compiled" else None,
    }
    if check.operators:
        row |= {"device_ops": check.device_ops, "cpu_ops": check.cpu_ops}
    if check.accuracy:
        origin = status.error_origin(result)
        row |= asdict(check.accuracy) | {"error_origin": origin and origin.name}
    if check.traffic:
        row |= asdict(check.traffic)
    if estimate := check.estimate:
        row |= {"estimate_ms": estimate.ms, "estimate_for": estimate.chip}
        row |= {"estimate_lo_ms": estimate.lo_ms, "estimate_hi_ms": estimate.hi_ms}
    if check.profile:
        row["profile"] = f"profiles/{_file_name(labels.model(cell), cell.device.name)}.csv"
    return row | _speed(result)


def _speed(result: Result) -> dict[str, Any]:
    check, rounds, device = result.check, result.rounds, result.cell.device
    if check.evidence != "measured" or not rounds or any(r.failure for r in rounds):
        return {}
    times = latency.summarize([r.samples_ns for r in rounds])
    samples = sum(len(r.samples_ns) for r in rounds)
    row: dict[str, Any] = asdict(times)
    row |= {"threads": rounds[0].threads, "rounds": len(rounds), "samples": samples}
    if macs := result.workload.macs:
        row["gops"] = 2 * macs / times.latency_ms / 1e6
        # Only against the peak of the precision really used, and only for the device's own work.
        peak = device.peak_gops.get(check.precision or "")
        if peak and not (device.accelerator and check.cpu_ops):
            row["peak_pct"] = 100 * row["gops"] / peak
    return row


def _file_name(model: str, device: str) -> str:
    """Short, legal on any system, and different for different names."""
    digest = hashlib.sha256(repr((model, device)).encode()).hexdigest()[:6]
    words = re.findall(r"[A-Za-z0-9_]+", f"{model} {device}".replace(".onnx", "").replace("=", ""))
    return "-".join(words)[-44:].lstrip("-") + f"-{digest}"
