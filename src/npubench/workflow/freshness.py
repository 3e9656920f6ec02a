"""Whether a study's outputs are up to date.

Snakemake goes by files' names and ages, but much that makes outputs stale has no file: a damaged
record, a deleted figure, a cell that another study timed again. So each run has an id, which is
part of its markers' names. The id stays the same until there is something to do.
"""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

from npubench.errors import InputError
from npubench.planning.plan import Plan, plan_file
from npubench.store import archive, atomic, outputs
from npubench.store.migrations.folders import upgrade
from npubench.store.store import Store
from npubench.workflow.adapter import TIMESTAMP_FILE

OUTPUTS = (
    *("summary.csv", "manifest.json", "reproduce.yaml", "tables", "profiles", "figures"),
    *("report.html", "report.md", "gallery.html", "summary.txt", "operators.txt"),
)


def with_run_id(plan: Plan, store: Store) -> Plan:
    digest = plan.digest()
    ends = (path.name.rpartition("-")[2] for path in plan.folder.glob(f".run/plan-{digest}-*"))
    last = max(map(int, filter(str.isdecimal, ends)), default=0)
    number = last if last and _is_current(plan, store) else last + 1
    return replace(plan, run_id=f"{digest}-{number}")


def marker(plan: Plan, step: str) -> Path:
    return plan.folder / ".run" / f"{step}-{plan.run_id}"


def write_plan(plan: Plan, store: Store) -> None:
    """Jobs in other processes read the plan from its file, and must see what is forced."""
    upgrade(plan.folder)
    store.flush()
    if plan.todo:
        # A forced run keeps its id. If it ends early, the old results must not be printed.
        marker(plan, "closed").unlink(missing_ok=True)
    file = plan_file(plan.name)
    before = file.stat() if file.exists() else None
    atomic.write_bytes(file, plan.encoded())
    if before:
        # A newer file would make Snakemake take everything for stale.
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def start_plan(plan: Plan, store: Store, log: Path) -> None:
    """Clear up after earlier runs. The log says which records are to be made, and why."""
    reasons = (f"{name} ({plan.label(name)}): {why}\n" for name, why in plan.todo.items())
    atomic.write_bytes(log, "".join(reasons).encode())
    store.remove_leftovers()
    # Delete the markers of earlier plans, so that switching back to one rebuilds its outputs.
    for pattern in ("plan-*", "timed-*", "advised-*", "done-*", "closed-*"):
        for old in plan.folder.glob(f".run/{pattern}"):
            old.unlink()
    # `npubench clean` keeps the models whose keys a marker lists.
    built = {Path(name).parent.name for entry in plan.cells for name in entry.untimed[:2]}
    specs = (entry.cell.workload for entry in plan.cells)
    built |= {spec.file.parent.name for spec in specs if spec.file and spec.export_snr_db}
    hosts = (entry.cell.device.host for entry in plan.cells if entry.cell.device.versions)
    built |= {Path(host.python).parents[1].name for host in hosts if host.python}
    atomic.write_bytes(marker(plan, "plan"), json.dumps(sorted(built)).encode())
    plan_file(plan.name).touch()


def is_complete(plan: Plan) -> bool:
    files = (plan.folder / name for name in (archive.FILE, *OUTPUTS))
    return marker(plan, "done-report").exists() and all(map(Path.exists, files))


def mark_complete(plan: Plan) -> None:
    """Leave what the rules from `time` on would, all of one age, so that none is stale."""
    steps = ("timed", "advised", "done-tabulate", "done-plot", "closed", "done-report")
    files, now = (plan.folder / name for name in (archive.FILE, *OUTPUTS)), time.time()
    for path in (*files, *(marker(plan, step) for step in steps)):
        file = path / TIMESTAMP_FILE if path.is_dir() else path
        file.touch()
        os.utime(file, (now, now))


def fails_strictly(plan: Plan) -> bool:
    """Whether the study is `strict` and a cell failed. It is then not left closed."""
    fails = bool(plan.settings.strict and manifest(plan.folder).get("cells", {}).get("failed"))
    if fails:
        # With nothing to do, Snakemake would call no handler, and the next run would pass.
        marker(plan, "closed").unlink(missing_ok=True)
    return fails


def manifest(folder: Path) -> dict[str, dict[str, int]]:
    """Empty if it is missing or damaged."""
    try:
        return dict(json.loads((folder / "manifest.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def require_own_folder(folder: Path) -> None:
    """Refuse to write over a merged report, the reference run, or anything else like them."""
    ours = (folder / ".run").exists() or str(manifest(folder).get("name")) == folder.name
    taken = any((folder / name).exists() for name in OUTPUTS)
    if (folder / outputs.MERGED).exists() or (taken and not ours):
        raise InputError(
            f"{folder.as_posix()} holds results that this study did not write. "
            "Choose another name, or move that folder away."
        )


def require_no_users_files(folder: Path) -> None:
    """Snakemake deletes an output whole, with whatever a user has put into it."""
    upgrade(folder)
    if theirs := outputs.users_files(folder, OUTPUTS):
        raise InputError(
            f"{theirs[0].as_posix()} holds your own work, which --delete-all-output would delete. "
            "Move it away first."
        )


def _is_current(plan: Plan, store: Store) -> bool:
    if plan.todo or outputs.any_lost(plan.folder, OUTPUTS):
        return False
    if (plan.folder / "manifest.json").exists() and "cells" not in manifest(plan.folder):
        return False
    copy = plan.folder / archive.FILE
    records = ((store.root / name).read_bytes() for name in plan.stored_index(store).names)
    return not copy.exists() or archive.is_current(copy, records)
