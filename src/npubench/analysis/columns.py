"""The summary's columns. Planning checks a study's own figures against them."""

import re

AFTER_PARAMETERS = (
    *("scheme", "device", "mode", "status", "reason", "evidence"),
    *("latency_ms", "latency_lo_ms", "latency_hi_ms", "min_ms", "max_ms", "mean_ms"),
    *("gops", "peak_pct", "ceiling_pct", "load_ms", "imported_ms", "imported_gops"),
    *("estimate_ms", "estimate_for", "estimate_lo_ms", "estimate_hi_ms"),
    *("device_ops", "cpu_ops", "partitions", "precision"),
    *("mae", "max_error", "snr_db", "scheme_snr_db", "device_snr_db", "error_origin"),
    *("read_bytes", "write_bytes", "spill_bytes", "fill_bytes", "least_bytes", "macs"),
    *("demands", "backend", "chip", "options", "threads", "rounds", "samples", "label", "profile"),
    *("scenario", "p90_ms", "p99_ms", "runs_per_s", "peak_memory_bytes", "warnings"),
    *("energy_j", "net_energy_j", "power_w", "idle_power_w", "energy_rail", "energy_reason"),
    *("estimate_cycles", "compiler_macs", "weights_bytes", "fits", "machine", "compile_mode"),
)
COUNTS = [
    c
    for c in AFTER_PARAMETERS
    if re.fullmatch(r".*_(ops|bytes|cycles)|.*macs|partitions|threads|rounds|samples", c)
]
REALS = [
    c for c in AFTER_PARAMETERS if re.fullmatch(r".*_(ms|db|pct|s|j|w)|.*gops|mae|max_error", c)
]
# What a compiler says, even in the row of a real chip.
PLANNED = [
    c
    for c in (*COUNTS, *REALS)
    if re.match(r"estimate|compiler|(read|write|spill|fill|weights)_", c)
]


def parameter_column(name: str) -> str:
    """A model's dimension may be called anything, even `mode`."""
    return f"param_{name}" if name in ("workload", *AFTER_PARAMETERS) else name
