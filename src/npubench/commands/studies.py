"""Run a study that a command has put together, with the workflow's steps but without Snakemake.

Snakemake's start takes longer than a small study's jobs. The folder is left as Snakemake would
leave it, so `npubench run` finds its study.yaml up to date.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npubench.analysis import next_step
from npubench.analysis.words import listing
from npubench.config.document import from_values, without_empty
from npubench.console import say
from npubench.execution.launcher import Launcher
from npubench.models.rewrites.catalog import NONE
from npubench.planning import aliases, cost
from npubench.planning.planner import make_plan
from npubench.store import outputs
from npubench.store.index import study_of
from npubench.store.store import Store
from npubench.worker.protocol import REPORTING
from npubench.workflow import freshness, slots, steps, todo
from npubench.workflow.advising import advise
from npubench.workflow.context import Context
from npubench.workflow.progress import Progress

Study = Mapping[str, Any]


def run_study(
    study: Study, launcher: Launcher, texts: Sequence[str], *, repairs_exports: bool = False
) -> int:
    """Returns the exit status. `texts` names the texts beside the report to print."""
    launcher.pool.start_ahead(None, REPORTING)
    context = open_folder(planned(study, launcher), study)
    todo.announce(context.plan, cost.opening(context.plan))
    steps.start_workers(context.plan, launcher)
    context = replace(context, progress=Progress(context.plan))
    steps.make_records(context, slots.usual_total())
    with steps.stopping_on_trouble(launcher):
        if context.plan.settings.advice:
            with context.logging_to(_log(context, "advise")) as logged:
                advise(logged)
        if repairs_exports and (cures := _cures_of_export(context)):
            say(f"The export needs {listing(cures)}, so that is run too.")
            (sweep,) = study["sweeps"]
            repaired = {**study, "sweeps": [sweep | {"rewrites": [NONE, *cures]}]}
            return run_study(repaired, launcher, texts)
        write_outputs(context)
    steps.show(context.plan.folder, texts)
    return int(freshness.fails_strictly(context.plan))


def _cures_of_export(context: Context) -> list[str]:
    """The rewrites that cure a model which npubench exported itself, or at least place it."""
    if not any(entry.cell.workload.export_snr_db for entry in context.plan.cells):
        return []
    stored = study_of(context.plan.stored_index(context.store), context.store.read)
    tried = (next_step.cure_of(r, stored) or next_step.placing(r, stored) for r in stored.results)
    changes = (next_step.as_keys(attempt.remedies) for attempt in tried if attempt)
    return list(dict.fromkeys(keys["rewrites"] for keys in changes if [*keys] == ["rewrites"]))


def planned(study: Study, launcher: Launcher) -> Context:
    """The store stays locked for as long as this context lives. It prints no progress."""
    store = Store()
    # Until the lock is ours, another command may empty the store's scratch folder.
    launcher.scratch = Path(tempfile.gettempdir())
    plan = make_plan(from_values(without_empty(dict(study))), store, launcher)
    freshness.require_own_folder(plan.folder)
    store.lock()
    store.flush()
    launcher.scratch = store.scratch
    plan = replace(plan, todo=todo.find_todo(plan, store, launcher=launcher))
    todo.set_aside_damaged(plan, store)
    return Context(plan, store, launcher, Progress(plan, say=lambda _: None))


def open_folder(context: Context, study: Study) -> Context:
    """Keep the study beside its outputs, for the user to edit and run, and start on its plan."""
    plan, store = freshness.with_run_id(context.plan, context.store), context.store
    freshness.write_plan(plan, store)
    kept = without_empty({**study, "retry_failed": None})
    with outputs.draft_in(plan.folder) as draft:
        (draft / "study.yaml").write_text(aliases.study_text(kept), encoding="utf-8")
        outputs.publish(draft, plan.folder)
    if not freshness.is_complete(plan):
        freshness.start_plan(plan, store, _log(context, "plan"))
    return replace(context, plan=plan)


def write_outputs(context: Context) -> None:
    plan = context.plan
    if not freshness.is_complete(plan):
        with context.logging_to(_log(context, "report")) as logged:
            steps.write_index(logged)
            steps.publish(logged)
        freshness.mark_complete(plan)


def _log(context: Context, rule: str) -> Path:
    return context.store.root / "logs" / context.plan.name / f"{rule}.log"
