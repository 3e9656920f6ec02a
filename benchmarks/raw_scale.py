"""How the time and the memory of `bench` grow with the number of photos.

    python benchmarks/raw_scale.py [COUNT ...]

It needs what corpus.py does. The model is exported once, before anything is timed. Memory is the
peak of the largest process: the sum over all would depend on which jobs happen to overlap.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus_data
import psutil

MODEL, SCHEMES = "hf://timm/resnet18.a1_in1k", "as_is,u8"
PROGRAM = Path(sys.executable).with_name("npubench")


def watched(folder, *arguments):
    """The seconds, and the most bytes that one of its processes held."""
    began, peak = time.monotonic(), 0
    with Path(os.devnull).open("w") as nowhere:
        command = psutil.Popen([PROGRAM, *arguments], cwd=folder, stdout=nowhere, stderr=nowhere)
        while command.poll() is None:
            try:
                processes = [command, *command.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in processes))
            except psutil.Error:
                continue
            time.sleep(0.05)
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, arguments)
    return time.monotonic() - began, peak


def main(counts):
    with tempfile.TemporaryDirectory() as folder:
        watched(folder, "inspect", MODEL)
        print("| Photos | Seconds | Peak MB |\n|---|---|---|")
        for count in counts:
            corpus_data.write_photos(Path(folder, str(count)), count)
            flags = "--inputs", str(count), "--scheme", SCHEMES, "--advice-seconds", "0"
            seconds, peak = watched(folder, "bench", MODEL, *flags)
            print(f"| {count:,} | {seconds:.0f} | {peak / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [100, 500, 1000])
