"""What a study costs: its time and peak memory from nothing, and the time of an unchanged rerun.

python benchmarks/study_cost.py [STUDY FILE] [FOLDER TO RUN IN]
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from npubench.paths import SNAKEFILE, ready_studies
from npubench.store import store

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


def working_seconds(records: Path) -> float:
    """What workers spent on their jobs, from their imports' end. All else counts as overhead.

    Workers that take turns are alive together, so a heat counts once, less its later start-ups.
    """
    heats = defaultdict(list)
    patterns = ("*/*/workload.json", "*/*/model.json", "checks/*.json", "rounds/*.json")
    for path in (path for pattern in patterns for path in records.glob(pattern)):
        record = json.loads(path.read_bytes())
        if span := record.get("span_unix_s"):
            heats[record.get("heat") or path].append(span)
    return sum(
        max(end for _, _, end in spans)
        - min(launch for launch, _, _ in spans)
        - sum(ready - launch for launch, ready, _ in spans)
        for spans in heats.values()
    )


def main(study: Path, folder: Path) -> None:
    snakemake = [sys.executable, "-m", "snakemake", "--cores", "1"]
    ours = [*snakemake, "-s", str(SNAKEFILE), "--configfile", str(study.absolute())]
    seconds, peak = run(ours, folder, watch=True, show=True)
    working = working_seconds(folder / store.STORE)
    with tempfile.TemporaryDirectory() as empty:
        Path(empty, "Snakefile").write_text('rule all:\n    input: "Snakefile"\n')
        pairs = [(run(ours, folder)[0], run(snakemake, Path(empty))[0]) for _ in range(REPEATS)]
    rerun, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"First run: {seconds:.0f} s, peak memory {peak / 1e9:.2f} GB")
    print(f"Orchestration and process start-up: {1 - working / seconds:.1%} of the first run")
    print(f"Rerun: {rerun:.2f} s, {rerun / bare:.2f}x Snakemake's own start-up of {bare:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            Path(sys.argv[1]) if len(sys.argv) > 1 else ready_studies()["matmul"],
            Path(sys.argv[2] if len(sys.argv) > 2 else scratch),
        )
