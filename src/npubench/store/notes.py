"""What a workload keeps of its raw samples: their names, texts and thumbnails, as JSON.

It is the user's data. It lies beside the workload's record, and never inside it.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Notes = Mapping[str, Any]
# In place of a sample's number: what the model's outputs mean.
KEY = "key"


def save(folder: Path, sample: int | str, notes: object) -> None:
    _file(folder, sample).write_text(json.dumps(notes), encoding="ascii")


def load(folder: Path, sample: int | str) -> Any:
    """For a sample, a list with the notes of each row of its batch."""
    return json.loads(_file(folder, sample).read_bytes())


def _file(folder: Path, sample: int | str) -> Path:
    # `npubench clean` would keep a file that ends in .json.
    return folder / f"notes-{sample}.txt"
