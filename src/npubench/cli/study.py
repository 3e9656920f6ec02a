"""`npubench init` and `npubench run`."""

from pathlib import Path
from typing import Annotated

import typer

from npubench.errors import InputError, choose, unknown
from npubench.study import snake
from npubench.study.home import STUDY_FILE, ready_studies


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
    flags = list(arguments or ())
    name = flags.pop(0) if flags and not flags[0].startswith("-") else STUDY_FILE
    studies = ready_studies()
    file = Path(name) if Path(name).is_file() else studies.get(name.lower())
    if file is not None:
        raise typer.Exit(snake.run(file, flags, ["summary"]))
    if name == STUDY_FILE:
        raise InputError(f"there is no {name} here. Run `npubench init`, or `npubench run quick`.")
    raise InputError(f"there is no such file, and it is an {unknown('study', name, studies)}")
