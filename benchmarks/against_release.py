"""How long a user waits, against another commit: both from nothing, one straight after the other.

python benchmarks/against_release.py COMMIT [bench] [quick] [matmul] [--model FILE] [--keep FOLDER]
"""

import argparse
import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from npubench.paths import HOME

PAIRS = {"bench": 7, "quick": 3, "matmul": 1}
_MAIN = "from npubench.cli.main import main; main()"


def command(case: str, checkout: Path, model: str) -> list[str]:
    if case == "bench":
        return [sys.executable, "-c", _MAIN, "bench", model]
    study = checkout / ("config.yaml" if case == "matmul" else f"workflow/studies/{case}.yaml")
    snakefile = ["--snakefile", str(checkout / "Snakefile"), "--configfile", str(study)]
    return [sys.executable, "-m", "snakemake", "--cores", "1", *snakefile]


def run(case: str, checkout: Path, model: str, parent: Path) -> tuple[float, float, int]:
    """Seconds, the machine's seconds of system time, and the rounds that were timed."""
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=f"{case}-{checkout.name}-"))
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    start, system = time.perf_counter(), psutil.cpu_times().system
    done = subprocess.run(
        command(case, checkout, model), cwd=folder, env=environment, capture_output=True, text=True
    )
    seconds, system = time.perf_counter() - start, psutil.cpu_times().system - system
    if done.returncode:
        sys.exit(done.stderr)
    with next(folder.glob("results/*/summary.csv")).open(encoding="utf-8") as file:
        return seconds, system, sum(int(row["rounds"] or 0) for row in csv.DictReader(file))


def main(commit: str, cases: list[str], model: str, scratch: Path) -> None:
    old = scratch / commit
    old.mkdir(parents=True)
    packed = subprocess.check_output(["git", "archive", commit], cwd=HOME)
    subprocess.run(["tar", "-x", "-C", old], input=packed, check=True)
    # As after an install.
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", old / "src", HOME / "src"], check=True
    )
    for case in cases:
        pairs = [
            [run(case, one, model, scratch) for one in (old, HOME)] for _ in range(PAIRS[case])
        ]
        ratios = [new[0] / before[0] for before, new in pairs]
        for name, runs in zip((commit, "this checkout"), zip(*pairs, strict=True), strict=True):
            seconds, system, rounds = map(statistics.median, zip(*runs, strict=True))
            print(f"{case}, {name}: {seconds:.1f} s, {system:.1f} s system time, {rounds} rounds")
        spread = f"{min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} pairs"
        print(f"{case}: {statistics.median(ratios):.2f} of the time ({spread})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", default=list(PAIRS))
    parser.add_argument("--model", default="squeezenet_v1_1", help="for bench, an absolute path")
    parser.add_argument("--keep", type=Path, help="a new folder to run in, which is not deleted")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.commit, given.cases, given.model, (given.keep or Path(temporary)).absolute())
