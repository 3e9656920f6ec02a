import sys
from pathlib import Path

from npubench.paths import HOME
from npubench.planning.plan import plan_file
from npubench.store import archive
from npubench.workflow.freshness import OUTPUTS
from npubench.workflow.run import start

# Reads config.yaml, or the file given with --configfile, and refuses any mistake before any work.
RUN = start(workflow, config, rules)

FOLDER = RUN.plan.folder.as_posix()
LOGS = f"results/store/logs/{RUN.plan.name}"
PLAN = plan_file(RUN.plan.name).as_posix()
RECORDS = f"{FOLDER}/{archive.FILE}"
# Their names change whenever the outputs are out of date, which makes the rules run.
PLANNED, TIMED, ADVISED, CLOSED = map(RUN.marker, ("plan", "timed", "advised", "closed"))

# Each record is named by a hash of all that can change it, and shared by all studies.
WORKLOAD = "results/store/workloads/{key}/workload.json"
MODEL = "results/store/models/{key}/model.json"
CHECK = "results/store/checks/{key}.json"


wildcard_constraints:
    key="[0-9a-f]{16}",


def name_of(record, wildcards):
    """A job's record, as the plan names it."""
    return record.format(key=wildcards.key).removeprefix("results/store/")


def begin_run(wildcards):
    """No file. Snakemake asks for inputs only once it is certain to use this workflow's rules."""
    RUN.begin()
    return []


def as_inputs(names):
    """A record that is stored and good is used as it is, whatever the rerun triggers say."""
    RUN.begin()
    paths = {name: f"results/store/{name}" for name in names}
    return [before_update(path) if RUN.uses_stored(name) else path for name, path in paths.items()]


def made_from(record):
    """The records that a job's own is made from."""

    def inputs(wildcards):
        name = name_of(record, wildcards)
        steps = RUN.plan.entry_of[name].untimed
        return as_inputs(steps[: steps.index(name)])

    return inputs


def untimed_records(wildcards):
    return as_inputs(name for entry in RUN.plan.cells for name in entry.untimed)


def label(record):
    """A job's workload, scheme and device. A param that asks for `output` triggers no rerun."""
    return lambda wildcards, output: RUN.plan.label(name_of(record, wildcards))


def job_needs(what, record):
    """A job's `threads`, `priority`, `mem_mb` or `slots`, from src/npubench/workflow/slots.py."""
    return lambda wildcards: getattr(RUN.slots, what)(name_of(record, wildcards))


def python(line):
    """A job's command as a list, since no quoting suits both sh and cmd.exe."""
    script, *arguments = line.split()

    def command(wildcards, input, output):
        filled = [argument.format(input=input, output=output) for argument in arguments]
        return [sys.executable, str(HOME / script), *filled]

    return command


def with_command(text):
    """A job's message. With --printshellcmds it shows the command too, also in a dry run."""
    shown = RUN.snakemake.prints_commands
    return f"{text}\nCommand: {{params.command:q}}" if shown else text


class Captions:
    """For `snakemake --report`, which asks only once the figures are drawn."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __getitem__(self, name):
        file = self.folder / f"{name}.txt"
        return file.read_text(encoding="utf-8") if file.exists() else name
