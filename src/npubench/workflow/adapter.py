"""All that npubench uses of Snakemake beyond its documented rules.

Snakemake promises none of these names, so pyproject.toml caps its minor version, and
tests/workflow/test_adapter.py looks up each one. Spell a name out from `self._workflow` or
`self._call`, since that is how the test finds it.
"""

import inspect
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# Snakemake takes the age of a folder from this file in it.
TIMESTAMP_FILE = ".snakemake_timestamp"
# The function of its command line that reads the Snakefile.
CALLER = "args_to_api"
# With any of these options, it runs no job.
LOOKING = (
    *("dryrun", "lint", "list_target_rules", "list_rules", "print_compilation", "containerize"),
    *("generate_unit_tests", "dag", "rulegraph", "filegraph", "d3dag", "unlock", "archive"),
    *("cleanup_metadata", "conda_cleanup_envs", "conda_create_envs_only", "list_conda_envs"),
    *("cleanup_shadow", "container_cleanup_images", "list_changes", "list_input_changes"),
    *("list_params_changes", "list_untracked", "summary", "detailed_summary"),
    *("delete_all_output", "delete_temp_output"),
)
# The resources that choose a cluster's nodes.
_NODE_RESOURCES = ("slurm_partition", "constraint", "clusters")


class Snakemake:
    """Make it while the Snakefile is read."""

    def __init__(self, workflow: Any, rules: Any) -> None:
        self._workflow, self._rules = workflow, rules
        # A workflow learns what it is read for only later, and in a dry run never its executor. So
        # the parsed command line, with the profiles, is taken from Snakemake's own call.
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != CALLER:
            frame = frame.f_back
        # None if a program calls Snakemake's API.
        self._call = frame and SimpleNamespace(**frame.f_locals)
        self.is_module = not self._workflow.modifier.is_main_snakefile()
        # False for a job in a process of its own, as on a cluster.
        self.is_main_process = bool(self._workflow.is_main_process)
        self.config_files = list(map(Path, self._workflow.overwrite_configfiles or ()))
        self.config_flags = dict(self._workflow.config_settings.config)
        self.prints_commands = bool(self._workflow.output_settings.printshellcmds)
        self.deletes_outputs = bool(self._call and self._call.args.delete_all_output)

    def only_looks(self) -> bool:
        """Whether no job will run, as with `--dry-run`, `--dag` or `--lint`."""
        if not self._call:
            return False
        only_reports = self._call.args.reporter and not self._call.args.report_after_run
        return bool(only_reports or any(getattr(self._call.args, name) for name in LOOKING))

    def cluster(self) -> str:
        """The executor and its choice of nodes, or "" if the jobs run on this machine."""
        if not self._call or self._call.executor_plugin.common_settings.local_exec:
            return ""
        by_rule = self._workflow.resource_settings.overwrite_resources
        of_timing = (own for rule, own in by_rule.items() if rule.endswith("time"))
        asked = {
            name: resources[name].raw
            for resources in (self._workflow.resource_settings.default_resources or {}, *of_timing)
            for name in _NODE_RESOURCES
            if name in resources
        }
        return " ".join([self._call.args.executor, *(f"{k}={asked[k]}" for k in sorted(asked))])

    # What follows is known only once the Snakefile has been read.

    def is_executing(self) -> bool:
        """True for a run or a dry run, and False for `--dag`, `--lint`, `--report` and the like."""
        return self._workflow.execution_settings is not None

    def is_dry_run(self) -> bool:
        return bool(self._workflow.dryrun)

    def is_local(self) -> bool:
        return self.is_executing() and self.is_main_process and bool(self._workflow.local_exec)

    def runs_jobs_in_process(self) -> bool:
        return self.is_local() and bool(self._workflow.use_threads)

    def is_forced(self, rule: str, output: str) -> bool:
        named = set(self._workflow.dag_settings.forcerun)
        if self._workflow.dag_settings.forcetargets:
            named.update(self._workflow.dag_settings.targets)
        # In a module, a rule has another name.
        own = {getattr(self._rules, rule).rule.name, output}
        return bool(self._workflow.dag_settings.forceall or named & own)

    def cores(self) -> int:
        return int(self._workflow.resource_settings.cores or 1)

    def resource(self, name: str) -> int:
        """As given with `--resources`, or 0."""
        given = dict(self._workflow.resource_settings.resources.unwrapped_items())
        return int(given.get(name) or 0)

    def limit_resource(self, name: str, total: int) -> None:
        self._workflow.register_resource(name, total)

    def lift_default_rate_limit(self) -> None:
        """It spares a cluster's queue. Here its timers would only poll, and hold up the exit."""
        if (
            self._workflow.scheduling_settings.max_jobs_per_timespan
            and self._workflow.scheduling_settings.max_jobs_per_timespan.max_jobs == 100
            and self._workflow.scheduling_settings.max_jobs_per_timespan.timespan == 1
        ):
            self._workflow.scheduling_settings.max_jobs_per_timespan = None

    def forget_backup(self, output: Path) -> None:
        """A run that was killed while it updated a folder would block every later update."""
        self._workflow.persistence.cleanup_backup(output)


def main(arguments: Sequence[str], shows: Callable[[bool], bool]) -> int:
    """Run Snakemake's command line in this process, and return its exit status.

    `shows` decides on each of its lines, and is told whether that is more than news of a job.
    """
    from snakemake import cli
    from snakemake.common import NOTHING_TO_BE_DONE_MSG
    from snakemake.logging import logger

    def is_shown(record: logging.LogRecord) -> bool:
        return shows(record.levelno > logging.INFO or record.msg == NOTHING_TO_BE_DONE_MSG)

    logger.addFilter(is_shown)
    try:
        cli.main(arguments)
    except SystemExit as end:
        if isinstance(end.code, str):
            raise
        return end.code or 0
    finally:
        logger.removeFilter(is_shown)
    return 0
