"""What a device can really reach, from the workloads of the `ceiling` study."""

from collections.abc import Iterable
from dataclasses import replace

from npubench.analysis.latency import time_of
from npubench.gate import passes
from npubench.specs import Device, Gate
from npubench.store.records import Ceiling
from npubench.store.results import Result, Study

WORKLOADS = ("chain", "stream", "dispatch")


def of(study: Study, result: Result) -> Ceiling | None:
    known = study.ceilings.get((result.cell.device.name, result.cell.mode))
    return known and within_peak(known, result.cell.device)


def within_peak(known: Ceiling, device: Device) -> Ceiling:
    """Without any rate above the peak, which a study that didn't know the peak may have stored."""
    gops = {k: rate for k, rate in known.gops.items() if rate <= device.peak_gops.get(k, rate)}
    return replace(known, gops=gops)


def raised(known: Ceiling, results: Iterable[Result], gate: Gate) -> Ceiling:
    """The best of what is known and of these results, which are from one device in one mode."""
    gops, floors = dict(known.gops), [known.floor_ms]
    streams = [(known.stream_bytes, known.gb_per_s)]
    for result in results:
        check, name, ms = result.check, result.cell.workload.name, time_of(result)
        fallen = result.cell.device.accelerator and check.cpu_ops
        if not ms or fallen or not passes(check.accuracy, gate):
            continue
        if name == "chain" and check.precision and result.workload.macs:
            rate = 2 * result.workload.macs / ms / 1e6
            gops[check.precision] = max(rate, gops.get(check.precision, 0))
        elif name == "stream" and (moved := result.model.least_bytes):
            streams.append((moved, moved / ms / 1e6))
        elif name == "dispatch":
            floors.append(ms)
    # Only the largest streams: a small one measures a cache.
    largest = max(size for size, _ in streams)
    rates = [rate for size, rate in streams if rate and 4 * size >= largest]
    return Ceiling(
        gops=gops,
        gb_per_s=max(rates, default=None),
        stream_bytes=largest,
        floor_ms=min(filter(None, floors), default=None),
    )
