"""Give a results folder of the first release the two things that it lacks."""

import contextlib
from pathlib import Path

from npubench.errors import InputError
from npubench.paths import STORE
from npubench.store import archive, index, outputs

# It kept only the index in a study's folder, and left the records in the store.
_INDEX = ".run/index.json"


def upgrade_all(results: Path) -> None:
    for marks in results.glob("*/.run"):
        upgrade(marks.parent)


def upgrade(folder: Path) -> None:
    """Call it before outputs are replaced or exported. A later release's folder stays as it is."""
    if not (folder / outputs.WRITTEN).exists():
        _claim_outputs(folder)
    if (folder / _INDEX).exists() and not (folder / archive.FILE).exists():
        store = folder.absolute().parent / STORE.name
        # Without its store, it is a study that must be run again.
        with contextlib.suppress(OSError, InputError):
            stored = index.decoded((folder / _INDEX).read_bytes(), _INDEX)
            archive.write(folder / archive.FILE, stored, lambda n: (store / n).read_bytes(), {})


def _claim_outputs(folder: Path) -> None:
    """It kept no hashes. What is no newer than the last file that it wrote is its own."""
    ends = [*folder.glob(".run/closed-*"), *folder.glob(outputs.MERGED)]
    for top in folder.glob("[!.]*") if ends else ():
        written_s = max(end.stat().st_mtime for end in ends)
        # `tune` wrote its winner after the study's end, within a moment of the winner's model.
        if top.name == "winner" and (top / "model.onnx").exists():
            written_s = (top / "model.onnx").stat().st_mtime + 1
        outputs.claim(top, until_unix_s=written_s)
