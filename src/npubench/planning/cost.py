"""What a plan will cost, roughly, before anything runs."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from npubench.analysis.words import counted, listing, number
from npubench.config import scenarios
from npubench.grouping import grouped
from npubench.models.schemes.catalog import converts, scheme_of
from npubench.planning.plan import Plan
from npubench.store.index import Entry

# From the default and `zoo` studies on two x86 cores. Another machine may be several times off.
_START_S = {"prepare": 0.2, "build": 0.3, "check": 0.2, "compile": 1.0, "round": 0.4}
_FILE_BYTES_PER_S, _MACS_PER_S, _EMULATED_MACS_PER_S = 1e8, 2e10, 1.2e9
_RECORD_BYTES = 20_000
# Estimating by part takes about as long as this many compiles of the whole.
_PARTS_COMPILES = 4
# A scheme's model against the float one.
_SHRINK = 0.35
# Of more workloads than this, the rest are taken to be like the last one that was looked at.
_MOST_SIZED = 200


@dataclass(frozen=True)
class Size:
    macs: int = 0
    weights_bytes: int = 0
    edge_bytes: int = 0
    warning: str | None = None


def opening(plan: Plan) -> str:
    left, report = plan.cells_needing(plan.todo), (plan.folder / "report.html").as_posix()
    return f"Study {plan.name}: {left} of {len(plan.cells)} cells to run. Report: {report}"


def preview(plan: Plan) -> str:
    if plan.downloads:
        files = "".join(f"  {address}\n" for address in plan.downloads)
        return (
            f"A real run would first download or make these:\n{files}"
            "The study's cells are not known before that, so none is shown. To only get "
            "them, run the study with Snakemake's flag `--until plan`."
        )
    sizes: dict[str, Size] = {}
    costs: dict[str, tuple[float, float]] = {}
    lines, size = [opening(plan), *_devices(plan)], Size()
    for entry in (entry for entry in plan.cells if entry.untimed):
        if entry.workload not in sizes:
            if len(sizes) < _MOST_SIZED:
                size = entry.cell.workload.kind.size(entry.cell.workload)
                if size.warning:
                    lines.append(f"Warning: {plan.label(entry.workload)}: {size.warning}")
            sizes[entry.workload] = size
        costs |= zip(entry.names, _costs(plan, entry, sizes[entry.workload]), strict=True)
    if not plan.todo:
        return "\n".join([*lines, "Everything is stored, so a run measures nothing."])
    seconds, disk = (sum(costs[name][part] for name in plan.todo) for part in (0, 1))
    free = shutil.disk_usage(Path()).free
    short = " That will not fit: see `npubench clean`." if disk > free else ""
    lines.append(f"Disk: about {_gigabytes(disk)} more, of {_gigabytes(free)} free.{short}")
    lines.append(f"Time: {duration(seconds)}. This is a rough guess, for a small two-core machine.")
    return "\n".join(lines)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"about {seconds:.0f} s"
    return f"about {seconds / 60:.0f} min" if seconds < 7200 else f"about {seconds / 3600:.0f} h"


def emulated_s(entry: Entry) -> float:
    """The time of an emulator's check, where the kind of workload knows it. Otherwise 0."""
    spec, runs = entry.cell.workload, not (entry.compile_only or entry.cell.device.target.silicon)
    return spec.kind.emulated_s(spec) if runs else 0


def _devices(plan: Plan) -> list[str]:
    lines = []
    for group in grouped(
        plan.cells, lambda entry: (entry.cell.device.name, entry.compile_only, entry.predict_only)
    ):
        entry = group[-1]
        how = "timed" if entry.cell.scenario else "checked, but not timed: no real hardware"
        if entry.compile_only:
            how = "compiled, but not run"
        if entry.predict_only:
            how = "only predicted"
        if entry.refusal:
            how = f"{entry.refusal.status}. {entry.refusal.reason}"
        lines.append(f"  {entry.cell.device.name}: {counted(len(group), 'cell')}, {how}")
    schemes = listing((entry.cell.scheme for entry in plan.cells), 8)
    workloads = counted(len({entry.cell.workload.digest for entry in plan.cells}), "workload")
    return [f"  {workloads} in {schemes}", *lines]


def _costs(plan: Plan, entry: Entry, size: Size) -> list[tuple[float, float]]:
    """Seconds and bytes of each of the cell's records."""
    cell, timing, energy = entry.cell, plan.settings.timing, plan.settings.energy
    run_s = size.macs / _MACS_PER_S
    files_s = (size.weights_bytes + size.edge_bytes) / _FILE_BYTES_PER_S
    converted = converts(scheme_of(cell)) or bool(cell.workload.rewrites)
    compile_s = _START_S["compile"] + 3 * files_s if cell.device.accelerator else 0
    check_s = 5 * run_s if cell.scenario else size.macs / _EMULATED_MACS_PER_S
    if entry.compile_only:
        check_s = 0
    check_s = emulated_s(entry) or check_s
    if cell.device.accelerator:
        check_s += min(plan.settings.parts_s, _PARTS_COMPILES * compile_s)
    costs = [
        (_START_S["prepare"] + files_s + 3 * run_s, size.weights_bytes + size.edge_bytes),
        (
            _START_S["build"] + converted * (files_s + 4 * run_s),
            converted * _SHRINK * size.weights_bytes,
        ),
        (_START_S["check"] + compile_s + files_s + check_s, _RECORD_BYTES),
    ]
    if cell.scenario:
        way = scenarios.parse(cell.scenario)
        gap_s = way.seconds if way.kind == "paced" else 0
        sampling_s = max(timing.seconds or timing.max_seconds, run_s, 5 * gap_s)
        if timing.iterations:
            sampling_s = timing.iterations * (run_s + gap_s)
        sampling_s = {"sustained": way.seconds, "cold": 0}.get(way.kind, sampling_s)
        round_s = _START_S["round"] + compile_s + 2 * run_s + sampling_s
        costs += [(round_s, _RECORD_BYTES)] * timing.rounds
    if energy and entry.energy:
        costs.append((energy.seconds + 3 * energy.idle_seconds, _RECORD_BYTES))
    if entry.advice:
        # Nothing is tried unless the cell turns out to be faulty.
        costs.append((0, 0))
    return costs


def _gigabytes(count: float) -> str:
    return f"{number(count / 1e9, 2)} GB" if count >= 1e8 else f"{max(count / 1e6, 1):.0f} MB"
