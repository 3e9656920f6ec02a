"""Where things are: the workflow's own files, and the results in the working directory."""

import os
import re
from pathlib import Path

from npubench.errors import InputError

PACKAGE = Path(__file__).resolve().parent
# Inside an installed wheel, or at the top of a checkout.
HOME = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]
SNAKEFILE = HOME / "Snakefile"
STUDY_FILE = "config.yaml"
RESULTS = Path("results")
STORE = RESULTS / "store"
# Names the Python for the workers of every device that names none.
PYTHON_VARIABLE = "NPUBENCH_PYTHON"
# If set, no round is timed again for having met a busy machine, a battery or a power-saving plan.
KEEP_ROUNDS_VARIABLE = "NPUBENCH_KEEP_ROUNDS"
HUB_PREFIX = "hf://"


def names_function(text: str) -> bool:
    """Whether a workload, scheme or rewrite is given as FILE.py:NAME, and not by a name of ours."""
    return re.search(r"\.py(:|\s*$)", text, re.IGNORECASE) is not None


def samples_page(study: str) -> Path:
    """The samples whose answers differ. They are the user's data, so they lie in the store."""
    return STORE / "samples" / f"{study}.html"


def ready_studies() -> dict[str, Path]:
    others = sorted((HOME / "workflow" / "studies").glob("*.yaml"))
    return {"matmul": HOME / STUDY_FILE} | {path.stem: path for path in others}


def study_folder(name: str) -> Path:
    """Raises InputError."""
    if name.lower() == STORE.name:
        raise InputError(f"'{name}' is the folder of the raw records. Choose another name.")
    # What Windows forbids, and the braces that Snakemake would take for a wildcard.
    if not re.fullmatch(r'(?![. ])[^<>:"/\\|?*{}\x00-\x1f]{1,60}(?<![. ])', name):
        raise InputError(
            f"'{name}' can't name a folder. Use up to 60 characters, and no < > : / \\ | ? * {{ }}."
        )
    try:
        os.fsencode(name)
    except UnicodeError as error:
        raise InputError(
            f"this system's locale can't name a folder {name!a}. Set PYTHONUTF8=1."
        ) from error
    return RESULTS / name
