"""`npubench compare`: two result folders side by side."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from npubench.errors import InputError


def compare(
    a: Annotated[Path, typer.Argument(help="The earlier results, such as old/results/matmul.")],
    b: Annotated[Path, typer.Argument(help="The later ones.")],
    tolerance_pct: Annotated[
        float, typer.Option(min=0, help="A smaller change in speed counts as none.")
    ] = 10,
    tolerance_db: Annotated[
        float, typer.Option(min=0, help="A smaller change in signal to error counts as none.")
    ] = 1,
    must_detect: Annotated[
        float | None,
        typer.Option(
            help="Exit with 3 if a slowdown by this factor, such as 1.5, could be missed."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what changed in speed, accuracy, placement and environment.

    Exits with 1 if B is worse than A in any cell, with 2 on bad input, and with 3 if both hold the
    same rounds of a cell, which then was not timed again.
    """
    from npubench.commands.compare import changes, text
    from npubench.commands.compare.folder import read_folder

    aim = changes.USUAL_AIM if must_detect is None else must_detect
    if must_detect is not None and not 1 + tolerance_pct / 100 < aim < math.inf:
        raise InputError(
            f"--must-detect is a factor, and must be above {1 + tolerance_pct / 100:g}, since "
            "--tolerance-pct counts a smaller slowdown as none."
        )
    diff = changes.compare(read_folder(a), read_folder(b), tolerance_pct, tolerance_db, aim)
    facts = {"regressions": diff.regressions, "meets_aim": diff.meets_aim, **asdict(diff)}
    print(json.dumps(facts, indent=2) if as_json else text.render(diff))
    if diff.regressions:
        raise typer.Exit(1)
    if diff.not_timed_again or (must_detect and not diff.meets_aim):
        raise typer.Exit(3)
