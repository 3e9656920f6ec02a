"""What was asked on Snakemake's command line."""

import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from npubench.config.document import Document, from_values, layered, read_document
from npubench.workflow.invoke import STUDY_KEY
from npubench.workflow.slots import Slots

# The resources that choose a cluster's nodes.
_NODE_RESOURCES = ("slurm_partition", "constraint", "clusters")


def study_document(workflow: Any, config: Mapping[str, Any]) -> Document:
    """The files are read again, since Snakemake's `config` has lost their line numbers."""
    # In a module, the command line's files are the other workflow's.
    is_main = workflow.modifier.is_main_snakefile()
    paths = [Path(path) for path in workflow.overwrite_configfiles or ()] if is_main else []
    values = dict(workflow.config_settings.config if paths else config)
    if isinstance(values.get(STUDY_KEY), list):
        paths[:0] = map(Path, values.pop(STUDY_KEY))
    overrides = from_values(values, "--config" if is_main else "the module's config")
    return layered([*map(read_document, paths), overrides])


def is_executing(workflow: Any) -> bool:
    """True for a run or a dry run, and False for `--dag`, `--lint`, `--report` and the like."""
    return workflow.execution_settings is not None


def deletes_outputs() -> bool:
    """Snakemake tells a workflow nothing of `--delete-all-output`, which may be abbreviated."""
    return any(word.startswith("--delete-a") for word in sys.argv)


def cluster(workflow: Any) -> str:
    """The executor and its choice of nodes, or "" if the jobs run on this machine.

    Snakemake names its executor only after the Snakefile is read, and in a dry run never. So this
    reads the parsed command line, which takes in the profiles, from Snakemake's own call.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "args_to_api":
        frame = frame.f_back
    if frame is None or frame.f_locals["executor_plugin"].common_settings.local_exec:
        return ""
    given = workflow.resource_settings
    of_timing = (own for rule, own in given.overwrite_resources.items() if rule.endswith("time"))
    asked = {
        name: resources[name].raw
        for resources in (given.default_resources or {}, *of_timing)
        for name in _NODE_RESOURCES
        if name in resources
    }
    return " ".join([frame.f_locals["args"].executor, *(f"{k}={asked[k]}" for k in sorted(asked))])


def is_forced(workflow: Any, rule: str, output: str) -> bool:
    asked = workflow.dag_settings
    named = {*asked.forcerun, *(asked.targets if asked.forcetargets else ())}
    return bool(asked.forceall or named & {rule, output})


def capacity(workflow: Any) -> tuple[int, int, bool]:
    """The cores, the slots, and whether jobs run on this machine."""
    given = workflow.resource_settings
    cores = given.cores or 1
    slots = dict(given.resources.unwrapped_items()).get("slots") or Slots.usual_total(cores)
    local = is_executing(workflow) and workflow.is_main_process and workflow.local_exec
    return cores, int(slots), local


def lift_default_rate_limit(workflow: Any) -> None:
    """It spares a cluster's queue. Here its timers would only poll, and hold up the exit."""
    settings = workflow.scheduling_settings
    limit = settings.max_jobs_per_timespan
    if limit and (limit.max_jobs, limit.timespan) == (100, 1):
        settings.max_jobs_per_timespan = None
