"""What a study costs: its time and peak memory from nothing, and the time of an unchanged rerun.

python benchmarks/study_cost.py [STUDY FILE] [FOLDER TO RUN IN]
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from npubench.paths import SNAKEFILE, ready_studies

REPEATS = 7


def run(
    command: list[str], folder: Path, *, watch: bool = False, show: bool = False
) -> tuple[float, int]:
    """Wall seconds, and the most that the process and its children held at once, in bytes."""
    output = None if show else subprocess.DEVNULL
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, stdout=output, stderr=output)
    while watch and process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.5 if show else 0.05)
    if process.wait():
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peak


def main(study: Path, folder: Path) -> None:
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "1"]
    ours = [*snakemake, "-s", str(SNAKEFILE), "--configfile", str(study.absolute())]
    seconds, peak = run(ours, folder, watch=True, show=True)
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
        pairs = [(run(ours, folder)[0], run(snakemake, Path(empty))[0]) for _ in range(REPEATS)]
    rerun, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"First run: {seconds:.0f} s, peak memory {peak / 1e9:.2f} GB")
    print(f"Rerun: {rerun:.2f} s, {rerun / bare:.2f}x Snakemake's own start-up of {bare:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            Path(sys.argv[1]) if len(sys.argv) > 1 else ready_studies()["matmul"],
            Path(sys.argv[2] if len(sys.argv) > 2 else scratch),
        )
