"""The commands about a study file and its store."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from npubench.analysis.words import counted
from npubench.errors import InputError, choose, unknown
from npubench.paths import STUDY_FILE, ready_studies


def init(
    name: Annotated[str, typer.Argument(help="The ready study to start from.")] = "matmul",
) -> None:
    """Write a config.yaml to edit, in this folder."""
    studies = ready_studies()
    content = studies[choose("study", name, studies)].read_bytes()
    try:
        with Path(STUDY_FILE).open("xb") as file:
            file.write(content)
    except FileExistsError as error:
        raise InputError(f"{STUDY_FILE} is already here. Move it away to start anew.") from error
    except OSError as error:
        raise InputError(f"{STUDY_FILE} can't be written here: {error.strerror}.") from error
    print(f"Wrote {STUDY_FILE}. Edit it, then run `npubench run`.")


def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE or NAME] [-- SNAKEMAKE FLAGS]",
            help=f"A study file, or a ready study: {', '.join(ready_studies())}.",
        ),
    ] = None,
) -> None:
    """Run a study, by default config.yaml. Its outputs go to results/ in this folder."""
    from npubench.workflow.invoke import invoke

    flags = list(arguments or ())
    file = _study_file(flags.pop(0) if flags and not flags[0].startswith("-") else STUDY_FILE)
    raise typer.Exit(invoke(file, flags))


def plan(
    name: Annotated[str, typer.Argument(metavar="[FILE or NAME]")] = STUDY_FILE,
) -> None:
    """Check a study, and show its cells and their rough cost in disk and time. Nothing is run."""
    from npubench.config.document import layered, read_document
    from npubench.execution.launcher import Launcher
    from npubench.planning.cost import preview
    from npubench.planning.planner import plan_offline
    from npubench.store.store import Store
    from npubench.workflow.todo import find_todo

    store = Store()
    with Launcher() as launcher:
        plan = plan_offline(layered([read_document(_study_file(name))]), store, launcher)
    # The files' hashes and the devices' probes, which the run then need not repeat.
    store.flush()
    print(preview(replace(plan, todo=find_todo(plan, store))))


def clean(
    everything: Annotated[
        bool, typer.Option("--all", help="Also those that the studies here use.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Only say how much.")] = False,
) -> None:
    """Delete built models and environments that no study in results/ uses. Measurements stay."""
    from npubench.commands.clean import clean
    from npubench.store.store import Store

    count, size = clean(Store(), everything=everything, dry_run=dry_run)
    verb = "Would delete" if dry_run else "Deleted"
    print(f"{verb} {counted(count, 'built model')}, {size / 1e6:,.0f} MB.")


def schema() -> None:
    """Print the JSON Schema of a study file, for an editor."""
    from npubench.planning import json_schema

    print(json.dumps(json_schema.schema(), indent=1))


def _study_file(name: str) -> Path:
    studies = ready_studies()
    if file := Path(name) if Path(name).is_file() else studies.get(name.lower()):
        return file
    if name == STUDY_FILE:
        raise InputError(f"there is no {name} here. Run `npubench init`, or `npubench run quick`.")
    raise InputError(f"there is no such file, and it is an {unknown('study', name, studies)}")
