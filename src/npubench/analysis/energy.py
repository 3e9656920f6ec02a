"""A cell's energy for one run, or the reason why that is not known."""

import statistics
from typing import Any

from npubench.analysis import latency
from npubench.store.results import Result

# Idle power that moved by more than this share of what the runs add makes the net energy rough.
_UNSTEADY = 0.2


def columns(result: Result) -> dict[str, Any]:
    energy = result.energy
    if energy is None or energy.failure:
        return {"energy_reason": _why_unknown(result)}
    watts, idle = energy.joules / energy.seconds, statistics.fmean(energy.idle_watts)
    notes = []
    if result.cell.device.accelerator and not result.cell.device.on_cpu and not energy.whole_system:
        notes.append(f"This rail may leave out the {result.cell.device.accelerator}.")
    if watts <= idle:
        notes.append("The runs drew no more than the idle machine, so there is no net energy.")
    elif max(energy.idle_watts) - min(energy.idle_watts) > _UNSTEADY * (watts - idle):
        before, after = energy.idle_watts
        notes.append(f"Idle power went from {before:.2f} to {after:.2f} W, so the net is rough.")
    return {
        "energy_j": energy.joules / energy.runs,
        "net_energy_j": (watts - idle) * energy.seconds / energy.runs if watts > idle else None,
        "power_w": watts,
        "idle_power_w": idle,
        "energy_rail": energy.rail,
        "energy_reason": " ".join(notes) or None,
    }


def _why_unknown(result: Result) -> str:
    if result.energy and result.energy.failure:
        return result.energy.failure.reason
    if not latency.is_measured(result):
        return "Nothing was timed."
    if result.cell.scenario == "cold":
        return "One cold start is too short for a sensor."
    return "Not asked for: set `energy: true`."
