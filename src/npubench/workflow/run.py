"""One run of a study, as the Snakefile sees it.

Reading the Snakefile only plans. A real run begins, and takes the store's lock, when Snakemake
first asks for a job's inputs: that is the earliest moment at which it is known to be one.
"""

import contextlib
import json
import os
import runpy
import sys
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from npubench.analysis.words import counted
from npubench.console import say
from npubench.errors import InputError, StoppedError, in_words
from npubench.execution.children import STOPPED
from npubench.execution.launcher import Launcher
from npubench.planning import cost
from npubench.planning.plan import Plan, plan_file, read_plan
from npubench.planning.planner import make_plan, study_name
from npubench.store import atomic, outputs
from npubench.store.index import kind_of
from npubench.store.store import Store
from npubench.worker.protocol import MEASURING, REPORTING, UNTIMED
from npubench.workflow import freshness, invoke, options, retiming
from npubench.workflow.context import RULE_OF, Context
from npubench.workflow.progress import Progress
from npubench.workflow.slots import Slots
from npubench.workflow.todo import DAMAGED, find_todo


class Run:
    def __init__(self, workflow: Any, rules: Any, request: invoke.Request, plan: Plan) -> None:
        self._workflow, self._rules, self._request = workflow, rules, request
        self._store, self._launcher = request.store, request.launcher
        self._parsed = plan
        self.name, self.folder, self.settings = plan.name, plan.folder, plan.settings
        self.plan_file = plan_file(plan.name)

    @cached_property
    def plan(self) -> Plan:
        """With what this run must make, which takes in what `--forcerun` asks for."""
        workflow, plan = self._workflow, self._parsed
        if not options.is_executing(workflow):
            return plan
        self._launcher.scratch = self._store.scratch
        if not workflow.is_main_process:
            return plan
        with _ending_on_trouble():
            waited = not workflow.dryrun and self._store.lock()
            forced = {name for name in plan.names if self._is_forced(name)}
            if waited or forced:
                todo = find_todo(plan, self._store, forced, self._launcher)
                # The run's id is fixed by now, so no job would start for a further retry.
                late = {n for n, why in todo.items() if why in retiming.REASONS} - plan.todo.keys()
                plan = replace(plan, todo={n: why for n, why in todo.items() if n not in late})
            say(cost.preview(plan) if workflow.dryrun else cost.opening(plan))
            if count := list(plan.todo.values()).count(retiming.DISTURBED):
                say(f"{counted(count, 'round')} to time again: {retiming.DISTURBED}.")
            if not workflow.dryrun:
                self._begin(plan)
        return plan

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.plan, *options.capacity(self._workflow))

    def marker(self, step: str) -> str:
        return f"{self.folder.as_posix()}/.run/{step}-{self._parsed.run_id}"

    def uses_stored(self, name: str) -> bool:
        """Whether a record is taken as it is. For `--dag` and the like, every job is shown."""
        return options.is_executing(self._workflow) and name not in self.plan.todo

    def start_plan(self, log: Sequence[str]) -> None:
        """Clear up after earlier runs. The log says which records are to be made, and why."""
        reasons = (
            f"{name} ({self.plan.label(name)}): {why}\n" for name, why in self.plan.todo.items()
        )
        Path(log[0]).write_text("".join(reasons), encoding="utf-8")
        self._store.remove_leftovers()
        for name in (name for name, reason in self.plan.todo.items() if reason == DAMAGED):
            say(f"{(self._store.root / name).as_posix()} is damaged, so it is made again.")
            self._store.set_aside(name)
        outputs.adopt_older_outputs(self.folder)
        # Delete the markers of earlier plans, so that switching back to one rebuilds its outputs.
        for pattern in ("plan-*", "timed-*", "done-*", "closed-*", "index.json"):
            for old in self.folder.glob(f".run/{pattern}"):
                old.unlink()
        # `npubench clean` keeps the models whose keys a marker lists.
        built = {Path(name).parent.name for e in self.plan.cells for name in e.untimed[:2]}
        atomic.write_bytes(Path(self.marker("plan")), json.dumps(sorted(built)).encode())
        self.plan_file.touch()

    def python(self, command: Sequence[str], log: Sequence[str]) -> None:
        """Do what `python SCRIPT PLAN ...` does, but in this process, which has the plan loaded."""
        _, script, _, *arguments = command
        with Path(log[0]).open("w", encoding="utf-8") as file:
            print(*command, file=file, flush=True)
            try:
                self._launcher.children.require_running()
                runpy.run_path(script)["main"](replace(self._context, log=file), *arguments)
            except Exception as error:
                traceback.print_exc(file=file)
                if not isinstance(error, InputError | StoppedError | OSError):
                    raise
                self._request.stop_reason = self._request.stop_reason or in_words(error)
                raise WorkflowError(in_words(error)) from None

    def stop_on_signals(self) -> None:
        self._request.stop_on_signals()

    def explain_stop(self) -> None:
        reason = self._request.stop_reason or "The run stopped early."
        say(f"{reason} What was finished is stored, and the same command goes on from there.")

    def finish(self) -> None:
        """Print the results, if the run went as far as them, and enforce `strict`."""
        self._request.show()
        closed = Path(self.marker("closed"))
        counts = freshness.manifest(self.folder).get("cells", {})
        if closed.exists() and self.settings.strict and counts.get("failed"):
            # With nothing to do, Snakemake would not come here, and the next run would pass.
            closed.unlink()
            sys.exit(1)

    @cached_property
    def _context(self) -> Context:
        return Context(self.plan, self._store, self._launcher, Progress(self.plan), sys.stderr)

    def _is_forced(self, name: str) -> bool:
        rule = getattr(self._rules, RULE_OF[kind_of(name)])
        return options.is_forced(
            self._workflow, rule.rule.name, (self._store.root / name).as_posix()
        )

    def _begin(self, plan: Plan) -> None:
        self._store.flush()
        self._request.closed = Path(self.marker("closed"))
        if plan.todo:
            # A forced run keeps its id. If it ends early, the old results must not be printed.
            self._request.closed.unlink(missing_ok=True)
        # Jobs in other processes read the plan from its file, and must see what is forced.
        before = self.plan_file.stat() if self.plan_file.exists() else None
        atomic.write_bytes(self.plan_file, plan.encoded())
        if before:
            # A newer file would make Snakemake take everything for stale.
            os.utime(self.plan_file, ns=(before.st_atime_ns, before.st_mtime_ns))
        for name in freshness.OUTPUTS:
            # A run that was killed while it updated a folder would block every later update.
            self._workflow.persistence.cleanup_backup(self.folder / name)
        if self._workflow.local_exec:
            self._workflow.register_resource("slots", options.capacity(self._workflow)[1])
            options.lift_default_rate_limit(self._workflow)
        if self._workflow.local_exec and self._workflow.use_threads and plan.todo:
            self._start_ahead(plan)

    def _start_ahead(self, plan: Plan) -> None:
        """Have the imports of later jobs done while Snakemake and the first jobs are busy."""
        pool, rounds = self._launcher.pool, Counter[str | None]()
        for name in plan.todo:
            host = plan.entry_of[name].cell.device.host
            if name.startswith(("workloads", "models", "checks")):
                pool.start_ahead(None, UNTIMED)
            elif name.startswith("rounds") and not host.ssh:
                rounds[host.python] += 1
        for python, count in rounds.items():
            pool.start_ahead(python, MEASURING, count)
        pool.start_ahead(None, REPORTING)


def start(workflow: Any, config: Mapping[str, Any], rules: Any) -> Run:
    """Plan the study that Snakemake was given. Bad input ends the process with status 2."""
    request = invoke.REQUEST.get(None) or invoke.Request(Store(), Launcher())
    with _ending_on_trouble():
        if not workflow.is_main_process:
            # A job in a process of its own, as on a cluster, must not plan by its own machine.
            name = study_name(options.study_document(workflow, config))
            return Run(workflow, rules, request, read_plan(plan_file(name)))
        plan = request.plan or make_plan(
            options.study_document(workflow, config),
            request.store,
            request.launcher,
            options.cluster(workflow),
        )
        freshness.require_own_folder(plan.folder)
        if options.deletes_outputs():
            freshness.require_no_users_files(plan.folder)
        plan = replace(plan, todo=find_todo(plan, request.store, launcher=request.launcher))
        plan = replace(plan, run_id=freshness.run_id(plan, request.store))
        return Run(workflow, rules, request, plan)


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
