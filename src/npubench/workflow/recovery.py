"""Before a run, take out of the store what must be made again although it is there."""

import shutil
from pathlib import Path

from npubench.config.schema import Config
from npubench.console import say
from npubench.planning.plan import Plan
from npubench.store import store
from npubench.store.records import Check, Energy, Failure, Model, Record, Round, Workload


def reopen(plan: Plan) -> None:
    """The caller holds the store's lock."""
    sweep_up()
    kinds: dict[Path, type[Record]] = {}
    for entry in plan.runnable:
        kinds |= zip(plan.records(entry), (Workload, Model, Check), strict=True)
        kinds |= dict.fromkeys(plan.rounds(entry), Round)
        kinds |= dict.fromkeys(filter(None, [plan.energy(entry)]), Energy)
    for path, kind in kinds.items():
        if not path.exists():
            continue
        record = store.recall(path, kind)
        if record is None:
            say(f"{path.as_posix()} is damaged, so it is made again.")
        elif _due(record.failure, plan.config) or _lost_files(record, path.parent):
            path.unlink()


def sweep_up() -> None:
    """What a killed run left half done."""
    shutil.rmtree(store.SCRATCH, ignore_errors=True)
    for partial in store.STORE.glob("*/*.part"):
        partial.unlink(missing_ok=True)


def _due(failure: Failure | None, config: Config) -> bool:
    if failure is None:
        return False
    limit_raised = (failure.timed_out_s or float("inf")) < config.limits.timeout_s
    return config.retry_failed or failure.passing or limit_raised


def _lost_files(record: Record, folder: Path) -> bool:
    sizes = record.file_bytes if isinstance(record, Workload | Model) else {}
    paths = {folder / name: size for name, size in sizes.items()}
    return any(not path.is_file() or path.stat().st_size != size for path, size in paths.items())
