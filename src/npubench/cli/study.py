"""`npubench init` and `npubench run`."""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from npubench.errors import InputError, choose, unknown
from npubench.study.home import SHOW_KEY, SNAKEFILE, STUDY_FILE, STUDY_KEY, ready_studies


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
        run_snakemake(file, flags, ["summary"])
    if name == STUDY_FILE:
        raise InputError(f"there is no {name} here. Run `npubench init`, or `npubench run quick`.")
    raise InputError(f"there is no such file, and it is an {unknown('study', name, studies)}")


def run_snakemake(study: Path, flags: Sequence[str], shown: Sequence[str]) -> NoReturn:
    flags = list(flags)
    # A second --config would replace the first, so ours join the user's.
    given = next((flag for flag in ("--config", "-C") if flag in flags), None)
    if given is None:
        flags.append(given := "--config")
    moved = any(flag == "-d" or flag.startswith("--directory") for flag in flags)
    path = (study.absolute() if moved else study).as_posix()
    # As a list, because Snakemake would read a bare name such as `1.10` as a number.
    ours = [
        f"{STUDY_KEY}={json.dumps([path], ensure_ascii=False)}",
        f"{SHOW_KEY}={','.join(shown)}",
    ]
    position = flags.index(given) + 1
    flags[position:position] = ours
    with subprocess.Popen(
        [sys.executable, "-m", "snakemake", "-s", str(SNAKEFILE), *flags]
    ) as child:
        # Ctrl-C reaches Snakemake too, which needs a moment to tidy up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    raise typer.Exit(child.returncode)
