"""How long a user waits, against another commit: both from nothing, one straight after the other.

python benchmarks/against_release.py COMMIT [CASE]... [--model FILE] [--keep FOLDER]

The cases are `bench` and `tune` of the model, `tune_matmul`, and the studies `quick` and `matmul`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from npubench.paths import HOME

PAIRS = {"bench": 7, "tune": 3, "tune_matmul": 3, "quick": 3, "matmul": 1}
_MAIN = "from npubench.cli.main import main; main()"


def command(case: str, checkout: Path, model: str) -> list[str]:
    if case in ("bench", "tune"):
        return [sys.executable, "-c", _MAIN, case, model]
    if case == "tune_matmul":
        sizes = [f"--dim={size}" for size in ("batch=2", "m=32", "n=32", "k=64")]
        return [sys.executable, "-c", _MAIN, "tune", "matmul", *sizes]
    study = checkout / ("config.yaml" if case == "matmul" else f"workflow/studies/{case}.yaml")
    snakefile = ["--snakefile", str(checkout / "Snakefile"), "--configfile", str(study)]
    return [sys.executable, "-m", "snakemake", "--cores", "1", *snakefile]


def run(case: str, checkout: Path, model: str, parent: Path) -> tuple[float, float, int, int]:
    """Seconds, the machine's seconds of system time, and the checks and rounds that were made."""
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=f"{case}-{checkout.name}-"))
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    start, system = time.perf_counter(), psutil.cpu_times().system
    done = subprocess.run(
        command(case, checkout, model), cwd=folder, env=environment, capture_output=True, text=True
    )
    seconds, system = time.perf_counter() - start, psutil.cpu_times().system - system
    if done.returncode:
        sys.exit(done.stderr)
    checks, rounds = (list(folder.glob(f"results/store/{kind}/*")) for kind in ("checks", "rounds"))
    return seconds, system, len(checks), len(rounds)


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
            seconds, system, checks, rounds = map(statistics.median, zip(*runs, strict=True))
            work = f"{checks} checks, {rounds} rounds"
            print(f"{case}, {name}: {seconds:.1f} s, {system:.1f} s system time, {work}")
        spread = f"{min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} pairs"
        print(f"{case}: {statistics.median(ratios):.2f} of the time ({spread})", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("cases", nargs="*", default=list(PAIRS))
    parser.add_argument("--model", default="squeezenet_v1_1", help="a name, or an absolute path")
    parser.add_argument("--keep", type=Path, help="a new folder to run in, which is not deleted")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.commit, given.cases, given.model, (given.keep or Path(temporary)).absolute())
