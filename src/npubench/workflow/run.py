"""One run of a study, as the Snakefile sees it.

`start` only plans. `Run.begin` takes the store's lock, writes the plan and starts workers. The
rules call it when Snakemake first asks for a job's inputs, since only then is a real run certain.
"""

import contextlib
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from npubench.config.document import Document, from_values, layered, read_document
from npubench.console import say
from npubench.errors import InputError, StoppedError, in_words
from npubench.execution.children import STOPPED
from npubench.execution.launcher import Launcher
from npubench.planning import cost
from npubench.planning.plan import Plan, plan_file, read_plan, rule_of
from npubench.planning.planner import make_plan, plan_offline, study_name
from npubench.store.store import Store
from npubench.workflow import freshness, retiming, slots, steps, todo
from npubench.workflow.adapter import Snakemake
from npubench.workflow.by_rule import STEPS
from npubench.workflow.context import Context
from npubench.workflow.progress import Progress

# A `--config` key that is no part of a study. It names a study file without having Snakemake parse
# it, which takes only strict YAML.
STUDY_KEY = "study"
SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass
class Session:
    """What `npubench run` and the Snakefile share."""

    launcher: Launcher = field(default_factory=Launcher)
    # The marker that says the outputs are complete, until the results have been printed.
    closed: Path | None = None
    stop_reason: str | None = None

    def show_results(self) -> None:
        if self.closed and self.closed.exists():
            steps.show(self.closed.parents[1], ["summary"])
        self.closed = None


SESSION: ContextVar[Session] = ContextVar("session")


class Run:
    def __init__(self, snakemake: Snakemake, session: Session, store: Store, plan: Plan) -> None:
        self.snakemake, self.plan = snakemake, plan
        self._session, self._store, self._launcher = session, store, session.launcher
        self._progress: Progress | None = None

    @cached_property
    def slots(self) -> slots.Slots:
        cores = self.snakemake.cores()
        total = self.snakemake.resource("slots") or slots.usual_total(cores)
        return slots.Slots(self.plan, cores, total, self.snakemake.is_local())

    def begin(self) -> None:
        """Settle which records this run makes. Only the first call does anything."""
        if self._progress or not self.snakemake.is_executing():
            return
        self._launcher.scratch = self._store.scratch
        if self.snakemake.is_main_process:
            with _ending_on_trouble():
                self._settle_todo()
                if not self.snakemake.is_dry_run():
                    self._set_up()
                elif not self.plan.downloads:
                    todo.announce(self.plan, cost.preview(self.plan))
        self._progress = Progress(self.plan)

    def marker(self, step: str) -> str:
        return freshness.marker(self.plan, step).as_posix()

    def uses_stored(self, name: str) -> bool:
        """Whether a record is taken as it is. For `--dag` and the like, every job is shown."""
        return self.snakemake.is_executing() and name not in self.plan.todo

    def start_plan(self, log: Sequence[str]) -> None:
        todo.set_aside_damaged(self.plan, self._store)
        freshness.start_plan(self.plan, self._store, Path(log[0]))

    def python(self, command: Sequence[str], log: Sequence[str]) -> None:
        """Do what the command would, but in this process, which has the plan loaded."""
        from snakemake.exceptions import WorkflowError

        self.begin()
        assert self._progress
        _python, _script, rule, _plan, *record = command
        context = Context(self.plan, self._store, self._launcher, self._progress)
        try:
            with context.logging_to(Path(log[0])) as logged:
                print(*command, file=logged.log, flush=True)
                STEPS[rule](logged, *record)
        except (InputError, StoppedError, OSError) as error:
            self._session.stop_reason = self._session.stop_reason or in_words(error)
            raise WorkflowError(in_words(error)) from None

    def stop_on_signals(self) -> None:
        """Snakemake alone would let the running job finish, and timing may take hours."""
        for number in SIGNALS:
            before = signal.getsignal(number)

            def handle(number: int, frame: Any, before: Any = before) -> None:
                self._session.stop_reason = STOPPED
                self._launcher.children.stop()
                if callable(before):
                    before(number, frame)

            # Only the main thread may, and another program may run Snakemake in one of its own.
            with contextlib.suppress(ValueError):
                signal.signal(number, handle)

    def explain_stop(self) -> None:
        say(steps.with_how_to_go_on(self._session.stop_reason or "The run stopped early."))

    def finish(self) -> None:
        """Print the results, if the run went as far as them, and enforce `strict`."""
        self._session.show_results()
        if freshness.marker(self.plan, "closed").exists() and freshness.fails_strictly(self.plan):
            sys.exit(1)

    def _settle_todo(self) -> None:
        """Take in what `--forcerun` asks for, and what another run made while this one waited."""
        plan, root = self.plan, self._store.root
        waited = not self.snakemake.is_dry_run() and self._store.lock()
        is_forced = self.snakemake.is_forced
        forced = {name for name in plan.names if is_forced(rule_of(name), (root / name).as_posix())}
        if waited or forced:
            now = todo.find_todo(plan, self._store, forced, self._launcher)
            # The run's id is fixed by now, so no job would start for a further retry.
            late = {name for name, why in now.items() if why in retiming.REASONS} - plan.todo.keys()
            self.plan = replace(plan, todo={n: why for n, why in now.items() if n not in late})

    def _set_up(self) -> None:
        todo.announce(self.plan, cost.opening(self.plan))
        self._session.closed = freshness.marker(self.plan, "closed")
        freshness.write_plan(self.plan, self._store)
        for name in freshness.OUTPUTS:
            self.snakemake.forget_backup(self.plan.folder / name)
        if self.snakemake.is_local():
            self.snakemake.limit_resource("slots", self.slots.total)
            self.snakemake.lift_default_rate_limit()
        if self.snakemake.runs_jobs_in_process() and self.plan.todo:
            steps.start_workers(self.plan, self._launcher)


def start(workflow: Any, config: Mapping[str, Any], rules: Any) -> Run:
    """Plan the study that Snakemake was given. Bad input ends the process with status 2."""
    snakemake, session, store = Snakemake(workflow, rules), SESSION.get(None) or Session(), Store()
    with _ending_on_trouble():
        document = _study_document(snakemake, config)
        if not snakemake.is_main_process:
            # A job in a process of its own, as on a cluster, must not plan by its own machine.
            return Run(snakemake, session, store, read_plan(plan_file(study_name(document))))
        planner = plan_offline if snakemake.only_looks() else make_plan
        plan = planner(document, store, session.launcher, snakemake.cluster())
        freshness.require_own_folder(plan.folder)
        if snakemake.deletes_outputs:
            freshness.require_no_users_files(plan.folder)
        if plan.downloads:
            say(cost.preview(plan))
        plan = replace(plan, todo=todo.find_todo(plan, store, launcher=session.launcher))
        return Run(snakemake, session, store, freshness.with_run_id(plan, store))


def _study_document(snakemake: Snakemake, config: Mapping[str, Any]) -> Document:
    """The files are read again, since Snakemake's `config` has lost their line numbers."""
    # In a module, the command line's files are the other workflow's.
    paths = [] if snakemake.is_module else list(snakemake.config_files)
    values = dict(snakemake.config_flags if paths else config)
    if isinstance(values.get(STUDY_KEY), list):
        paths[:0] = map(Path, values.pop(STUDY_KEY))
    overrides = from_values(values, "the module's config" if snakemake.is_module else "--config")
    return layered([*map(read_document, paths), overrides])


@contextlib.contextmanager
def _ending_on_trouble() -> Iterator[None]:
    """End the process with a sentence, where Snakemake would print a trace."""
    try:
        yield
    except (InputError, StoppedError, OSError) as error:
        say(f"error: {in_words(error)}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(STOPPED)
