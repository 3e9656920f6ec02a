"""One run of a study, as the Snakefile sees it."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import filelock

from npubench.errors import InputError
from npubench.study import store
from npubench.study.document import Document, from_values, read_document
from npubench.study.home import STUDY_FILE
from npubench.study.launch import run_script
from npubench.study.plan import Plan, make_plan
from npubench.study.progress import hush_snakemake, say
from npubench.study.results import load_study
from npubench.study.stages import Stages

# `--config study=FILE` names a study file without having Snakemake parse it.
STUDY_KEY = "study"
CLOSING_FILE = "summary.txt"


class Run:
    def __init__(self, plan: Plan, *, retime: bool) -> None:
        self.plan = plan
        self._retime = retime
        self.stages = Stages(plan)
        self.folder = plan.folder.as_posix()
        self.plan_file, self.timed_file, self.passed_file = (
            path.as_posix() for path in _markers(plan)
        )

    @property
    def targets(self) -> list[str]:
        strict = [self.passed_file] if self.plan.config.strict else []
        return [self.plan_file, self.timed_file, f"{self.folder}/report.html", *strict]

    @property
    def records(self) -> list[str]:
        paths = (path for entry in self.plan.runnable for path in self.plan.records(entry))
        return [path.as_posix() for path in dict.fromkeys(paths)]

    def needs(self, key: str, stages: int) -> list[str]:
        """The records of the first `stages` stages, which the next one is made from.

        A record that exists doesn't ask for deleted ones: rebuilding them would measure it again.
        """
        *sources, made = self.plan.records(self.stages.entry(key))[: stages + 1]
        return [path.as_posix() for path in sources if path.exists() or not made.exists()]

    def write_plan(self) -> None:
        """Leave the marks of this plan alone, so that going back to an earlier one is noticed."""
        path = Path(self.plan_file)
        for old in path.parent.glob("*-*"):
            old.unlink()
        store.write_json(path, [[e.check_key, e.timing_key] for e in self.plan.entries])

    def time(self) -> None:
        made = self.stages.time(again=self._retime)
        store.write_json(Path(self.timed_file), [path.name for path in made])

    def publish(self, script: str) -> None:
        run_script(script, (load_study(self.plan), self.plan.folder))

    def require_no_failure(self) -> None:
        if failed := failed_cells(self.plan.folder):
            self.close()
            raise InputError(f"strict is set, and {failed} of the cells failed.")
        Path(self.passed_file).touch()

    def close(self) -> None:
        closing = self.plan.folder / CLOSING_FILE
        if closing.exists():
            text = closing.read_text(encoding="utf-8")
            encoding = sys.stdout.encoding or "utf-8"
            print(text.encode(encoding, "replace").decode(encoding), flush=True)


def failed_cells(folder: Path) -> int:
    manifest = json.loads((folder / "manifest.json").read_bytes())
    return int(manifest["cells"].get("failed", 0))


def start(workflow: Any, config: Mapping[str, Any]) -> Run:
    """Plan the study that Snakemake was given. Bad input ends the process with status 2."""
    try:
        plan = make_plan(_document(workflow, config))
        # Snakemake also reads the Snakefile to draw the graph, to list jobs, and inside jobs.
        executing = workflow.is_main_process and workflow.execution_settings is not None
        if executing and not workflow.output_settings.dryrun:
            _lock_store()
            _forget(plan)
            if not workflow.output_settings.verbose:
                hush_snakemake()
    except InputError as error:
        say(f"error: {error}")
        sys.exit(2)
    forced = workflow.dag_settings
    run = Run(plan, retime=bool(forced and (forced.forceall or "time" in forced.forcerun)))
    if executing:
        done, total = run.stages.progress.cells_done, len(plan.entries)
        say(f"Study {plan.name}: {total} cells, {total - done} to run. Outputs: {run.folder}/")
    return run


def _document(workflow: Any, config: Mapping[str, Any]) -> Document:
    """config.yaml, unless the command line brings a whole study of its own; then its overrides."""
    paths = [Path(path) for path in workflow.overwrite_configfiles or ()]
    values = dict(workflow.config_settings.config if paths else config)
    if STUDY_KEY in values:
        paths.append(Path(str(values.pop(STUDY_KEY))))
    layers = [*map(read_document, paths), from_values(values, "--config")]
    if not any("sweeps" in layer.data for layer in layers) and (
        Path(STUDY_FILE).exists() or not paths
    ):
        layers.insert(0, read_document(Path(STUDY_FILE)))
    document = layers[0]
    for layer in layers[1:]:
        document = document.overridden_by(layer)
    return document


def _markers(plan: Plan) -> list[Path]:
    return [plan.folder / ".run" / f"{mark}-{plan.digest}" for mark in ("plan", "timed", "passed")]


_held: list[filelock.BaseFileLock] = []


def _lock_store() -> None:
    """Snakemake's own lock outlives kill -9. The operating system's goes with the process."""
    if _held:
        return
    store.STORE.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(store.STORE / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say("Another run is using this results folder. Waiting for it to end.")
        lock.acquire()
    _held.append(lock)


def _forget(plan: Plan) -> None:
    """Delete the failures that deserve another try, and the mark of a timing that lost rounds."""
    paths = {p for e in plan.runnable for p in (*plan.records(e), *plan.rounds(e))}
    for path in paths:
        failure = store.failure_in(path)
        if failure and (
            plan.config.retry_failed
            or (failure.timed_out_s or float("inf")) < plan.config.limits.timeout_s
        ):
            path.unlink()
    _, timed, _ = _markers(plan)
    if timed.exists():
        rounds = store.round_record("", 0).parent
        needed = [rounds / name for name in json.loads(timed.read_bytes())]
        needed += [store.check_record(entry.check_key) for entry in plan.runnable]
        if not all(path.exists() for path in needed):
            timed.unlink()
