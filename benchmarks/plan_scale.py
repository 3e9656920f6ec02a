"""Time and memory to plan and to tabulate 1,000 and 10,000 cells.

Planning is a dry run of Snakemake from an empty store, with its graph of jobs. For tabulating,
one real cell's records stand in for those of every cell.

python benchmarks/plan_scale.py
"""

import contextlib
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from study_cost import run

from npubench.config.document import from_values
from npubench.execution.schedule import Rounds
from npubench.paths import SCRIPTS, SNAKEFILE
from npubench.planning.plan import make_plan
from npubench.planning.results import index_of
from npubench.store import index
from npubench.workflow import invoke
from npubench.workflow.steps import Stages

REPEATS = 3
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--cores", "1", "--dry-run"]


def study_of(cells: int) -> dict:
    params = {"batch": 1, "m": 64, "n": [64 + n for n in range(cells // 100)], "k": [*range(1, 11)]}
    schemes = ["fp32", "fp16", "u8", "u8_io", "s8"]
    return {
        "name": f"cells-{cells}",
        "sweeps": [{"workload": "matmul", "params": params, "schemes": schemes}],
        "devices": [{"backend": "cpu", "modes": ["single", "all"]}],
        "timing": {"iterations": 20},
    }


def cost(command: list[str], folder: Path) -> tuple[float, float]:
    runs = [run(command, folder, watch=True) for _ in range(REPEATS)]
    seconds, peak = map(statistics.median, zip(*runs, strict=True))
    return seconds, peak / 1e6


def filled(study: dict) -> Path:
    """The study's folder, with a record in the store for all of its cells."""
    one = study | {
        "sweeps": {"workload": "matmul", "params": {"m": 8}},
        "devices": {"backend": "cpu"},
    }
    stages = Stages(small := make_plan(from_values(one)))
    stages.make_missing()
    Rounds(stages, again=False).run()
    real = [*small.records(small.entries[0]), *small.rounds(small.entries[0])]
    plan = make_plan(from_values(study))
    for entry in plan.entries:
        for source, target in zip(real, [*plan.records(entry), *plan.rounds(entry)], strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    index.write(index_of(plan), plan.folder / index.FILE)
    return plan.folder


def main() -> None:
    Path("Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
    bare, _ = cost(SNAKEMAKE, Path())
    print(f"Snakemake's own start-up: {bare:.2f} s")
    for cells in (1_000, 10_000):
        Path(str(cells)).mkdir()
        with contextlib.chdir(str(cells)):
            file = invoke.write_study(study_of(cells), Path())
            seconds, peak = cost(
                [*SNAKEMAKE, "-s", str(SNAKEFILE), "--configfile", str(file)], Path()
            )
            print(
                f"{cells} cells: plan {seconds:.1f} s ({seconds / bare:.1f}x that), {peak:.0f} MB"
            )
            folder = filled(study_of(cells))
            seconds, peak = cost(
                [sys.executable, str(SCRIPTS / "write_tables.py"), str(folder)], Path()
            )
            print(f"{cells} cells: tabulate {seconds:.1f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
