"""Where the workflow's own files are: inside an installed wheel, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
HOME = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]
SNAKEFILE = HOME / "Snakefile"
SCRIPTS = HOME / "scripts"
STUDY_FILE = "config.yaml"
# Names the Python for the workers of every device that names none.
PYTHON_VARIABLE = "NPUBENCH_PYTHON"
HUB_PREFIX = "hf://"
# Two `--config` keys that are no part of a study. The commands use them to name a study file
# without having Snakemake parse it, and to say which of the texts beside the report to print.
STUDY_KEY, SHOW_KEY = "study", "show"


def ready_studies() -> dict[str, Path]:
    others = sorted((HOME / "workflow" / "studies").glob("*.yaml"))
    return {"matmul": HOME / STUDY_FILE} | {path.stem: path for path in others}
