"""Whether a study's outputs are up to date.

Snakemake goes by files' names and ages, but much that makes outputs stale has no file: a damaged
record, a deleted figure, a cell that another study timed again. So each run has an id, which is
part of its markers' names. The id stays the same until there is something to do.
"""

import json
from pathlib import Path

from npubench.errors import InputError
from npubench.planning.plan import Plan
from npubench.store import archive, outputs
from npubench.store.store import Store

OUTPUTS = (
    *("summary.csv", "manifest.json", "reproduce.yaml", "tables", "profiles", "figures"),
    *("report.html", "report.md", "summary.txt", "operators.txt"),
)


def run_id(plan: Plan, store: Store) -> str:
    digest = plan.digest()
    ends = (path.name.rpartition("-")[2] for path in plan.folder.glob(f".run/plan-{digest}-*"))
    last = max(map(int, filter(str.isdecimal, ends)), default=0)
    return f"{digest}-{last if last and _is_current(plan, store) else last + 1}"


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
    if found := outputs.users_files(folder, OUTPUTS):
        raise InputError(
            f"{found[0].as_posix()} holds your own work, which --delete-all-output would delete. "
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
