"""Follow the advice that `bench` prints, and count how often it holds.

python benchmarks/followed_advice.py "a.onnx --inputs a.npz" "b.onnx --scheme u8" ...

Each argument is one `bench` on qnn. The advice is followed in an empty store, so that nothing comes
from its trial. The time for trying is what a second `bench` adds to one with --advice-seconds 0.

The manual's transformers came from PyTorch 2.13's default exporter, and Flan-T5 from the legacy
one. Each had one to four samples of 32 or 64 tokens, and the audio was synthetic.
"""

import csv
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# These flags hold a name, and replace only an earlier flag with the same name.
NAMED = ("--dim", "--pin", "--bound")


def bench(folder: str, arguments: list[str]) -> tuple[dict[str, str], str, float]:
    """The row, what was printed, and the seconds."""
    paths = [str(Path(word).absolute()) if Path(word).is_file() else word for word in arguments]
    command = ["npubench", "bench", *paths, "--device", "qnn", "--name", "b"]
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - began
    if done.returncode > 1:
        sys.exit(done.stderr)
    with Path(folder, "results/b/summary.csv").open(encoding="utf-8") as file:
        return next(csv.DictReader(file)), done.stdout, seconds


def with_flags(arguments: list[str], flags: list[str]) -> list[str]:
    model, *words = [*arguments, *flags]
    pairs = zip(words[::2], words[1::2], strict=True)
    last = {(f, v.rpartition("=")[0] if f in NAMED else ""): (f, v) for f, v in pairs}
    return [model, *(word for pair in last.values() for word in pair)]


def outcome(row: dict[str, str]) -> str:
    figures = (("snr_db", "dB emulated"), ("estimate_ms", "ms estimated"))
    known = (f"{float(row[name]):.3g} {unit}" for name, unit in figures if row[name])
    return ", ".join([row["status"], *known])


def follow(line: str) -> bool | None:
    """Whether the advice held. None if there was none that a program can follow."""
    arguments, untried = shlex.split(line), ["--advice-seconds", "0"]
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        row, _, plain_s = bench(first, [*arguments, *untried])
        _, printed, trying_s = bench(first, arguments)
        print(f"\n{line}: {outcome(row)}, in {plain_s:.0f} s. Trying: {trying_s:.0f} s more.")
        print(*re.findall(r"^Next: .*(?:\n  .*)*", printed, re.M), sep="\n", flush=True)
        if not (tried := re.search(r"Tried\s+`(.*?)`", printed)):
            return None
        row, *_ = bench(second, [*with_flags(arguments, shlex.split(tried[1])), *untried])
    print(f"Followed: {outcome(row)}", flush=True)
    return row["status"] in ("ok", "unchecked") and bool(row["snr_db"])


if __name__ == "__main__":
    held = [follow(line) for line in sys.argv[1:]]
    print(f"\n{held.count(True)} held, {held.count(False)} failed, {held.count(None)} got none.")
