"""`npubench doctor`: what this machine can use, what it can't, and why."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from npubench.backends.catalog import BACKENDS, working
from npubench.errors import InputError, choose
from npubench.paths import PYTHON_VARIABLE


def doctor(
    backends: Annotated[
        list[str] | None,
        typer.Argument(metavar="[BACKEND]...", help="[default: all]", show_default=False),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the same as JSON.")] = False,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for any one device.")] = 20,
    python: Annotated[
        str | None,
        typer.Option(help=f"Look in another interpreter. [default: ${PYTHON_VARIABLE}, or this]"),
    ] = None,
) -> None:
    """Say whether the NPU is used at all, by running a tiny model on every backend.

    On a real NPU it also tests npubench's assumptions, and writes the result to a file.
    It names no user, host or folder, so its output can go into a bug report.
    """
    from npubench.commands.doctor.survey import survey
    from npubench.commands.doctor.text import text
    from npubench.planning.environments import local_host

    if not 0 < timeout <= 3600:
        raise InputError(f"--timeout must be above 0 and at most 3600 seconds, not {timeout:g}.")
    asked = backends or [backend.name for backend in working()]
    names = dict.fromkeys(choose("backend", name, BACKENDS) for name in asked)
    report = survey(list(names), timeout, local_host(python))
    facts = json.dumps(asdict(report), indent=2)
    print(facts if as_json else text(report))
    if report.assumptions and not as_json:
        path = Path(time.strftime("npubench-doctor-%Y%m%d-%H%M%S.json"))
        with path.open("x", encoding="utf-8") as file:
            file.write(facts)
        print(f"\nThis is also in {path}.\nPlease send it to npubench's authors, who have no chip.")
