"""One run of a study, as the Snakefile sees it."""

import contextlib
import functools
import json
import pickle
import signal
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npubench.config.document import Document, from_values, layered, read_document
from npubench.console import say
from npubench.errors import InputError, StoppedError, in_words
from npubench.execution import children
from npubench.execution.launcher import run_script
from npubench.execution.schedule import Rounds
from npubench.paths import SHOW_KEY, STUDY_KEY
from npubench.planning import ceilings, cost
from npubench.planning.plan import Plan, make_plan
from npubench.planning.results import index_of, load_study
from npubench.store import index, store
from npubench.store.locking import lock_store
from npubench.workflow import recovery
from npubench.workflow.progress import hush_snakemake
from npubench.workflow.steps import Stages

_HANDED = store.STORE / "plans"
# Tells a job on another node of --forcerun, which Snakemake doesn't pass on.
_AGAIN = _HANDED / "again"


class Run:
    def __init__(self, plan: Plan, workflow: Any, shown: list[str]) -> None:
        self.plan = plan
        self._workflow, self._shown = workflow, shown
        self.folder = plan.folder.as_posix()
        self.plan_file, self.timed_file, self.closed_file = (
            f"{self.folder}/.run/{mark}-{plan.digest}" for mark in ("plan", "timed", "closed")
        )
        self.index_file = f"{self.folder}/{index.FILE}"
        self._stop_reason: str | None = None

    @functools.cached_property
    def stages(self) -> Stages:
        return Stages(self.plan)

    @functools.cached_property
    def records(self) -> list[str]:
        paths = (path for entry in self.plan.runnable for path in self.plan.records(entry))
        return [path.as_posix() for path in dict.fromkeys(paths)]

    def needs(self, key: str, stages: int) -> list[str]:
        """The records of the first `stages` stages, which the next one is made from.

        A record that exists doesn't ask for deleted ones: rebuilding them would measure it again.
        """
        *sources, made = self.plan.records(self.stages.entry(key))[: stages + 1]
        return [path.as_posix() for path in sources if path.exists() or not made.exists()]

    def reopen(self) -> None:
        """Delete what must be made again although it exists, before Snakemake looks."""
        recovery.reopen(self.plan)
        with contextlib.suppress(OSError):
            if not Path(self.index_file).read_bytes().endswith(b"}"):
                Path(self.index_file).unlink()
        timed = Path(self.timed_file)
        with contextlib.suppress(OSError, ValueError, TypeError):
            if all(Path(path).exists() for path in json.loads(timed.read_bytes())):
                return
        timed.unlink(missing_ok=True)

    def begin(self) -> None:
        self.hush()
        self._listen_for_stop()
        if self._times_again():
            _AGAIN.touch()

    def hush(self) -> None:
        if not self._workflow.output_settings.verbose:
            hush_snakemake(lambda: self._stop_reason is not None)

    def _listen_for_stop(self) -> None:
        """Snakemake alone would let the running job finish, and `time` may take hours."""
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.getsignal(number)

            def handle(number: int, frame: Any, before: Any = before) -> None:
                self._stop_reason = children.STOPPED
                children.stop()
                if callable(before):
                    before(number, frame)

            # Only the main thread may, and another program may run Snakemake in one of its own.
            with contextlib.suppress(ValueError):
                signal.signal(number, handle)

    @contextlib.contextmanager
    def step(self) -> Iterator[Stages]:
        """Around a rule's work, so that trouble outside the study gets a sentence, not a trace."""
        try:
            yield self.stages
        except (StoppedError, OSError) as error:
            self._stop_reason = self._stop_reason or in_words(error)
            if not self._workflow.is_main_process:
                say(self._stop_reason)
            raise

    def write_plan(self) -> None:
        """Leave this plan's marks alone in the folder, so that a return to another is noticed."""
        path = Path(self.plan_file)
        for old in path.parent.iterdir():
            old.unlink()
        store.write_json(
            path, sorted({k for e in self.plan.entries for k in (e.workload_key, e.model_key)})
        )

    def time(self) -> None:
        rounds = Rounds(self.stages, again=self._times_again()).run()
        if self.plan.finds_ceilings:
            ceilings.update(load_study(self.plan))
        checks = [store.check_record(entry.check_key) for entry in self.plan.runnable]
        store.write_json(Path(self.timed_file), [path.as_posix() for path in (*checks, *rounds)])

    def _times_again(self) -> bool:
        if not self._workflow.is_main_process:
            return _AGAIN.exists()
        asked = self._workflow.dag_settings
        return bool(asked.forceall or "time" in asked.forcerun)

    def write_index(self) -> None:
        index.write(index_of(self.plan), Path(self.index_file))

    def publish(self, script: str) -> None:
        run_script(script, self.plan.folder)

    def stop(self) -> None:
        reason = self._stop_reason or "The run stopped early."
        say(f"{reason} What was finished is stored, and the same command goes on from there.")

    def close(self) -> None:
        """Print the results, if the run went as far as them, and enforce `strict`."""
        if not Path(self.closed_file).exists():
            return
        encoding = sys.stdout.encoding or "utf-8"
        for name in self._shown:
            text = (self.plan.folder / f"{name}.txt").read_text(encoding="utf-8")
            print(text.encode(encoding, "replace").decode(encoding), end="", flush=True)
        cells = json.loads((self.plan.folder / "manifest.json").read_bytes())["cells"]
        if self.plan.config.strict and cells.get("failed"):
            sys.exit(1)


@dataclass(frozen=True)
class Captions:
    """For `snakemake --report`, which asks only once the figures are drawn."""

    folder: Path

    def __getitem__(self, name: str) -> str:
        return (self.folder / "figures" / f"{name}.txt").read_text(encoding="utf-8")


def start(workflow: Any, config: Mapping[str, Any]) -> Run:
    """Plan the study that Snakemake was given. Bad input ends the process with status 2."""
    try:
        document, shown = _given(workflow, config)
        # A job in a process of its own, as on a cluster, must not plan by its own machine.
        handed = _HANDED / f"{store.fingerprint(document.data)}.pickle"
        if not workflow.is_main_process:
            return Run(pickle.loads(handed.read_bytes()), workflow, [])
        plan = make_plan(document)
        run = Run(plan, workflow, ["summary"] if shown is None else shown)
        if not workflow.output_settings.dryrun:
            lock_store()
            run.reopen()
            _AGAIN.unlink(missing_ok=True)
            store.write_bytes(handed, pickle.dumps(plan))
            if shown is not None:
                run.hush()
            # Snakemake calls no handler when nothing is to be done, so leave it one small job.
            if shown or plan.config.strict:
                Path(run.closed_file).unlink(missing_ok=True)
    except (InputError, StoppedError, OSError) as error:
        say(f"error: {in_words(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    dry = workflow.output_settings.dryrun
    say(cost.preview(plan) if dry else cost.opening(plan, run.stages.progress))
    return run


def _given(workflow: Any, config: Mapping[str, Any]) -> tuple[Document, list[str] | None]:
    # As a module, the command line's files are the other workflow's.
    as_module = workflow.modifier.parent_modifier is not None
    paths = [] if as_module else [Path(path) for path in workflow.overwrite_configfiles or ()]
    values = dict(workflow.config_settings.config if paths else config)
    if isinstance(values.get(STUDY_KEY), list):
        paths[:0] = map(Path, values.pop(STUDY_KEY))
    shown = values.pop(SHOW_KEY) if isinstance(values.get(SHOW_KEY), list) else None
    overrides = from_values(values, "the module's config" if as_module else "--config")
    return layered([*map(read_document, paths), overrides]), shown
