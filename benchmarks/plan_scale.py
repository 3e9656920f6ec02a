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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml
from in_process import run_until
from study_cost import run

from npubench.paths import HOME, SNAKEFILE, STORE
from npubench.planning.plan import plan_file

REPEATS = 1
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
    """The study's plan, with a record in the store for all of its cells."""
    one = study | {
        "sweeps": [{"workload": "matmul", "params": {"m": 8}}],
        "devices": [{"backend": "cpu"}],
    }
    # A run keeps the store's lock until its process ends, and the script below would wait for it.
    with ProcessPoolExecutor(1) as child:
        real = child.submit(run_until, "time", one).result().cells[0]
        plan = child.submit(run_until, "plan", study).result()
    for entry in plan.cells:
        for source, target in zip(real.names, entry.names, strict=True):
            (STORE / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(STORE / source, STORE / target)
    run([sys.executable, str(HOME / "scripts/step.py"), "index", str(plan_file(plan.name))], Path())
    return plan_file(plan.name)


def main() -> None:
    Path("Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
    bare, _ = cost(SNAKEMAKE, Path())
    print(f"Snakemake's own start-up: {bare:.2f} s")
    for cells in (1_000, 10_000):
        Path(str(cells)).mkdir()
        with contextlib.chdir(str(cells)):
            file = Path("study.yaml")
            file.write_text(yaml.safe_dump(study_of(cells)))
            seconds, peak = cost(
                [*SNAKEMAKE, "-s", str(SNAKEFILE), "--configfile", str(file)], Path()
            )
            print(
                f"{cells} cells: plan {seconds:.1f} s ({seconds / bare:.1f}x that), {peak:.0f} MB"
            )
            plan = filled(study_of(cells))
            seconds, peak = cost(
                [sys.executable, str(HOME / "scripts/step.py"), "tabulate", str(plan)], Path()
            )
            print(f"{cells} cells: tabulate {seconds:.1f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
