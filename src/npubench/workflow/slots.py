"""How much of this machine each job takes, which decides what may run side by side.

An emulator takes every core that it finds, whatever `--cores` says, and wastes most of them
spinning. Two that split the cores finish sooner than two in a row. So a local run has at least two
slots, and an emulated check takes one slot and none of Snakemake's cores.
"""

from dataclasses import dataclass

import psutil

from npubench.hardware import machine
from npubench.planning.plan import Plan

_LEAST_MB = 4000


def usual_total(cores: int = 1) -> int:
    return max(cores, min(machine.usable_cores(), 2))


@dataclass(frozen=True)
class Slots:
    plan: Plan
    cores: int
    total: int
    local: bool

    def mem_mb(self, name: str) -> int:
        """A rough bound for the job that makes this record."""
        spec = self.plan.entry_of[name].cell.workload
        return max(_LEAST_MB, int(spec.kind.memory_bytes(spec, self.plan.files)) // 1_000_000)

    def slots(self, name: str) -> int:
        too_large_for_two = 2e6 * self.mem_mb(name) > psutil.virtual_memory().total
        return self.total if too_large_for_two or self._needs_quiet(name) else 1

    def threads(self, name: str) -> int:
        if self._needs_quiet(name):
            return self.cores
        return 0 if self.local and name.startswith("checks") else 1

    def priority(self, name: str) -> int:
        """A job that waits for the whole machine goes last, so that no slot idles before it."""
        return -1 if self._needs_quiet(name) else 0

    def _needs_quiet(self, name: str) -> bool:
        """A check on real hardware takes a profile."""
        return name.startswith("checks") and self.plan.entry_of[name].cell.device.target.silicon
