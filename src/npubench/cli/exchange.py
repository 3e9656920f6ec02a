"""`npubench export` and `npubench merge`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from npubench.analysis.words import counted
from npubench.errors import InputError
from npubench.paths import RESULTS, study_folder


def export(
    study: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FOLDER or NAME]", help="Such as results/matmul. [default: the only one]"
        ),
    ] = None,
    file: Annotated[Path | None, typer.Argument(help="The same as --output.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="[default: NAME.zip]")
    ] = None,
    keep_names: Annotated[
        bool, typer.Option("--keep-names", help="Keep the machines' host names.")
    ] = False,
) -> None:
    """Pack a finished study's raw records into one file, for `merge`.

    Name the file after the machine: `merge` puts that name before each device's.
    """
    from npubench.commands import export as exporting
    from npubench.store import archive
    from npubench.store.migrations.folders import upgrade_all

    upgrade_all(RESULTS)
    finished = sorted(path.parents[1] for path in RESULTS.glob(f"*/{archive.FILE}"))
    if study is None and len(finished) != 1:
        there = ", ".join(folder.as_posix() for folder in finished) or "none"
        raise InputError(f"name the study to export. The finished ones here are: {there}.")
    folder = study or finished[0]
    folder = RESULTS / folder if (RESULTS / folder).is_dir() else folder
    target = output or file or Path(f"{folder.absolute().name}.zip")
    cells = exporting.export(folder, target, keep_names=keep_names)
    print(f"Wrote {target}: {counted(cells, 'cell')}, {target.stat().st_size / 1000:,.0f} kB.")


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="From `export`.")],
    name: Annotated[str, typer.Option("--name", help="The folder under results/.")] = "merged",
    baseline: Annotated[
        str | None,
        typer.Option(metavar="'FILE DEVICE'", help="[default: the first file's baseline]"),
    ] = None,
) -> None:
    """Make one report from several machines' files. Nothing is run, and no runtime is needed."""
    from npubench.commands import merge as merging
    from npubench.commands.export import read_export

    folder = study_folder(name)
    files = list({file.resolve(): file for file in files}.values())
    stems = [file.stem for file in files]
    sources = [
        stem if stems.count(stem) == 1 else f"{file.absolute().parent.name}/{stem}"
        for file, stem in zip(files, stems, strict=True)
    ]
    if len(set(sources)) < len(sources):
        raise InputError("two files have the same name. Call each after its machine.")
    archives = dict(zip(sources, map(read_export, files), strict=True))
    words = ["npubench", "merge", *(file.name for file in files), "--name", name]
    command = shlex.join(words + (["--baseline", baseline] if baseline else []))
    merging.publish(replace(merging.merged(archives, name, baseline), command=command), folder)
    print((folder / "summary.txt").read_text(encoding="utf-8"), end="")
