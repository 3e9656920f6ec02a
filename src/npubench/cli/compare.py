"""`npubench compare`: two result folders side by side."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def compare(
    a: Annotated[Path, typer.Argument(help="The earlier results, such as old/results/matmul.")],
    b: Annotated[Path, typer.Argument(help="The later ones.")],
    tolerance_pct: Annotated[
        float, typer.Option(min=0, help="A smaller change in speed counts as none.")
    ] = 10,
    tolerance_db: Annotated[
        float, typer.Option(min=0, help="A smaller change in signal to error counts as none.")
    ] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what changed in speed, accuracy, placement and environment.

    Exits with 1 if B is worse than A in any cell, and with 2 on bad input.
    """
    # Imported here, so that the other commands and --help start without them.
    from npubench.commands.compare import changes, text
    from npubench.commands.compare.folder import read_folder

    found = changes.compare(read_folder(a), read_folder(b), tolerance_pct, tolerance_db)
    facts = {"regressions": found.regressions, **asdict(found)}
    print(json.dumps(facts, indent=2) if as_json else text.render(found))
    raise typer.Exit(1 if found.regressions else 0)
