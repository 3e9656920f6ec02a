"""A study's plan: its index, and what its jobs need besides. It is kept as JSON in the store."""

import enum
import hashlib
from collections.abc import Container
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

from npubench.analysis.ceilings import WORKLOADS as CEILING_WORKLOADS
from npubench.config.schema import Config
from npubench.paths import PACKAGE, RESULTS, STORE
from npubench.planning import ceilings
from npubench.planning.contents import Contents
from npubench.specs import UserFunction
from npubench.store import index, keys
from npubench.store.index import Entry, Index
from npubench.store.labels import Labels
from npubench.store.store import Store, adapter

# With the data behind the predictions, which a new calibration replaces.
_CODE_SUFFIXES = (".py", ".j2", ".css", ".js", ".json", ".csv")
# By the store's folder.
_RULES = {"workloads": "prepare", "models": "build", "checks": "check", "advice": "advise"}


class Why(enum.StrEnum):
    """Why a run makes a record. The plan's log gives these names."""

    MISSING = enum.auto()
    DAMAGED = enum.auto()
    FORCED = enum.auto()
    FAILED_BEFORE = enum.auto()
    EARLIER_STEP_RETRIED = enum.auto()
    TIME_LIMIT_RAISED = enum.auto()
    FAILED_UNDER_ANOTHER_FILE_NAME = enum.auto()
    FILE_MISSING_OR_CUT_SHORT = enum.auto()
    # A search deleted the files of a model that lost, and now a step needs them.
    DISCARDED = enum.auto()
    # The machine was busy or saving energy, and that has passed.
    DISTURBED = enum.auto()
    PAIRED_WITH_DISTURBED = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Plan(Index):
    # The positions of each sweep's cells. A ladder's step counts as a sweep.
    by_sweep: list[list[int]] = field(default_factory=list)
    ceiling_names: ceilings.Names = field(default_factory=list)
    # The user's files as they were when their keys were made, by path.
    files: dict[str, Contents] = field(default_factory=dict)
    function: UserFunction | None = None
    retry_failed: bool = False
    # Where the jobs run, if not on this machine: Snakemake's executor, and its choice of nodes.
    cluster: str = ""
    # The records that this run must make, and why.
    todo: dict[str, Why] = field(default_factory=dict)
    run_id: str = ""
    # Only when planned offline: the files that must be fetched before the cells are known.
    downloads: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return RESULTS / self.name

    @cached_property
    def settings(self) -> Config:
        return Config.model_validate(self.config)

    @cached_property
    def labels(self) -> Labels:
        return Labels(entry.cell for entry in self.cells)

    @cached_property
    def entry_of(self) -> dict[str, Entry]:
        """For each record's name, a cell that needs it."""
        return {name: entry for entry in reversed(self.cells) for name in entry.names}

    @property
    def finds_ceilings(self) -> bool:
        return any(entry.cell.workload.name in CEILING_WORKLOADS for entry in self.cells)

    def label(self, name: str) -> str:
        """A record's subject in words: its workload, and its scheme and device if it has them."""
        entry = self.entry_of[name]
        if name == entry.workload:
            return self.labels.workload(entry.cell)
        if name in entry.rounds:
            number = entry.rounds.index(name) + 1
            return f"{self.labels.cell(entry.cell)}, round {number} of {len(entry.rounds)}"
        if name == entry.energy:
            return f"the energy of {self.labels.cell(entry.cell)}"
        model = self.labels.model(entry.cell)
        return model if name == entry.model else f"{model} on {entry.cell.device.name}"

    def cells_needing(self, names: Container[str]) -> int:
        return sum(any(name in names for name in entry.names) for entry in self.cells)

    def stored_index(self, store: Store) -> Index:
        """With the rounds, advice and ceilings stored now. A failed round ends its cell's."""

        def stored(entry: Entry) -> Entry:
            there = [name for name in entry.timings if (store.root / name).exists()]
            energy = entry.energy if entry.energy in there else None
            rounds = tuple(name for name in there if name != energy)
            advice = entry.advice if entry.advice and (store.root / entry.advice).exists() else None
            return replace(entry, rounds=rounds, energy=energy, advice=advice)

        known = ceilings.stored(self.ceiling_names, store)
        return replace(self._index, cells=list(map(stored, self.cells)), ceilings=known)

    def digest(self) -> str:
        """It changes with anything that the tables, figures or report could show."""
        # A study that finds ceilings changes them, and must not make itself stale by that.
        shown = replace(self._index, ceilings=[] if self.finds_ceilings else self.ceilings)
        digest = hashlib.sha256(index.encoded(index.redacted(shown)))
        for path in sorted(path for path in PACKAGE.rglob("*") if path.suffix in _CODE_SUFFIXES):
            digest.update(path.read_bytes())
        return digest.hexdigest()[:12]

    def encoded(self) -> bytes:
        return adapter(Plan).dump_json(self)

    @property
    def _index(self) -> Index:
        return Index(**{part.name: getattr(self, part.name) for part in fields(Index)})


def rule_of(name: str) -> str:
    """The rule that makes the record of this name."""
    return _RULES.get(name.partition("/")[0], "time")


def plan_file(name: str) -> Path:
    """It is in the store and not beside the outputs, since it holds absolute paths and logins."""
    return STORE / "plans" / f"{keys.fingerprint(name)}.json"


def read_plan(path: Path) -> Plan:
    plan: Plan = adapter(Plan).validate_json(path.read_bytes())
    return plan
