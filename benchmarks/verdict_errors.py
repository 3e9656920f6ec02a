"""How often a verdict is wrong, and how small a difference the default timing finds.

Each trial is a new study of two identical CPU devices, with the real plan, workers and verdicts.
The first trials add a third device, which is secretly given a model with more of the same work.

python benchmarks/verdict_errors.py [--trials 60] [--load] [--no-turns]

The manual's loaded run also shared both cores with other jobs for much of its time.
"""

import argparse
import collections
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from unittest import mock

from in_process import results_of, run_until

from npubench.analysis.view import View
from npubench.store.store import Store
from npubench.workflow import rounds

BATCH, PLANTED_PCT, TRIALS_PER_PLANT = 20, (25, 10, 5), 10
MODES = ("all", "single")
# On for up to 0.6 s, then off for up to 1.2 s.
BURSTS = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.05, 0.6)
    while time.monotonic() < end:
        pass
    time.sleep(random.uniform(0.05, 1.2))
"""


def study_of(batch: int, names: list[str], mode: str, turns: bool) -> dict:
    return {
        "sweeps": [
            {"workload": "matmul", "params": {"batch": batch, "m": 192, "n": 192, "k": 192}}
        ],
        "devices": [{"name": name, "backend": "cpu", "modes": mode} for name in names],
        "timing": {"turns": turns},
    }


def trial(number: int, mode: str, planted_pct: int | None, turns: bool) -> Iterator[tuple]:
    names = [f"{name}{number}" for name in ("first", "twin", "planted")]
    study = study_of(BATCH, names if planted_pct else names[:2], mode, turns)
    run_until("check", study)
    more_work = BATCH * (100 + (planted_pct or 0)) // 100
    larger, real = run_until("check", study_of(more_work, ["cpu"], mode, turns)), rounds.check_job

    def planting(plan, store, entry):
        """Hands the device `planted` another model to time."""
        if entry.cell.device.name.startswith("planted"):
            return real(larger, Store(), larger.cells[0])
        return real(plan, store, entry)

    with mock.patch.object(rounds, "check_job", planting):
        plan = run_until("time", study)
    yield from zip((0, planted_pct), View(results_of(plan)).verdicts.itertuples(), strict=False)


def main(trials: int, turns: bool) -> None:
    plants = [pct for pct in PLANTED_PCT for _ in range(TRIALS_PER_PLANT)]
    found = collections.defaultdict(list)
    for number, pct in itertools.zip_longest(range(trials), plants[:trials]):
        mode = MODES[number % len(MODES)]
        for planted, row in trial(number, mode, pct, turns):
            found[planted, mode].append(row)
            bounds = f"{row.ratio_lo:.3f} to {row.ratio_hi:.3f}"
            print(f"{mode} +{planted}%: {row.ratio:.3f} ({bounds}) {row.verdict}", file=sys.stderr)
    for (planted, mode), rows in sorted(found.items()):
        tally = collections.Counter(row.verdict for row in rows)
        reach = statistics.median((row.ratio_hi / row.ratio_lo) ** 0.5 - 1 for row in rows)
        outside = sum(not row.ratio_lo <= 1 / (1 + planted / 100) <= row.ratio_hi for row in rows)
        print(
            f"+{planted}% work, mode {mode}: {dict(tally)}; the median interval is ±{reach:.1%}, "
            f"and {outside} of {len(rows)} miss the ratio of the work"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--load", action="store_true", help="keep a core busy in random bursts")
    parser.add_argument("--no-turns", action="store_true")
    given = parser.parse_args()
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(stack.enter_context(tempfile.TemporaryDirectory())))
        if given.load:
            stack.callback(subprocess.Popen([sys.executable, "-c", BURSTS], cwd=os.sep).kill)
        main(given.trials, not given.no_turns)
