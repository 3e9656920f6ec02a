"""Stopping, pausing and locking, on every system. .ci/wine.py runs these on Windows."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import psutil
import pytest
from helpers import CPU, NPUBENCH, snakemake, write_study
from runs import gone, rounds_in, running, timers, wait_for

from npubench.execution.children import STOPPED
from npubench.workflow.steps import HOW_TO_GO_ON

# Windows sends it to every process of a console, so the sender joins the run's own.
_CTRL_C = """
import ctypes, sys
windows = ctypes.windll.kernel32
windows.FreeConsole()
assert windows.AttachConsole(int(sys.argv[1])) and windows.SetConsoleCtrlHandler(None, True)
assert windows.GenerateConsoleCtrlEvent(0, 0)
"""


def press_ctrl_c(run):
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-c", _CTRL_C, str(run.pid)], check=True)
    else:
        os.killpg(run.pid, signal.SIGINT)


@pytest.mark.parametrize("stop", [press_ctrl_c, psutil.Process.kill])
def test_a_stopped_command_leaves_no_worker_and_no_lock(stop, tmp_path):
    folder = tmp_path / "my stüdy"
    folder.mkdir()
    # They are interleaved, so one of the two is always paused.
    twins = [CPU, CPU | {"name": "twin"}]
    write_study(folder, [8], devices=twins, timing={"rounds": 50, "seconds": 0.5})
    with running(folder, "run", program=NPUBENCH) as run:
        wait_for(lambda: rounds_in(folder) and len(timers(run)) == 2)
        family = run.children(recursive=True)
        stop(run)
        assert run.wait(60) != 0
    assert wait_for(lambda: all(map(gone, family)))
    stored = rounds_in(folder)
    assert len(stored) < 100
    assert not any(record["failure"] for record in stored)
    said = (folder / "said.txt").read_text(errors="replace")
    assert ("The run was stopped." in said, "Traceback" in said) == (stop is press_ctrl_c, False)
    write_study(folder, [8], devices=twins, timing={"rounds": 1, "seconds": 0.5})
    assert snakemake(folder, "--until", "time", timeout=180, errors="replace").returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
@pytest.mark.parametrize("stop", [press_ctrl_c, psutil.Process.terminate])
def test_a_command_without_snakemake_stops_at_once_and_says_how_to_go_on(stop, tmp_path):
    flags = ["bench", "dispatch", "--device", "cpu", "--rounds", "100"]
    with running(tmp_path, *flags, program=NPUBENCH) as run:
        wait_for(lambda: rounds_in(tmp_path) and timers(run))
        family = run.children(recursive=True)
        stop(run)
        assert run.wait(60) == 1
    assert wait_for(lambda: all(map(gone, family)))
    assert not any(record["failure"] for record in rounds_in(tmp_path))
    said = (tmp_path / "said.txt").read_text()
    assert said.endswith(f"{STOPPED} {HOW_TO_GO_ON}\n")


_OWNER = """
import sys, time
from npubench.execution.children import Children
children = Children()
child = children.start([sys.executable, "-c", "import time; time.sleep(600)"])
print(child.pid, flush=True)
time.sleep(600)
"""


def test_a_paused_worker_ends_with_its_run():
    with subprocess.Popen([sys.executable, "-c", _OWNER], stdout=subprocess.PIPE) as owner:
        worker = psutil.Process(int(owner.stdout.readline()))
        worker.suspend()
        owner.kill()
    assert wait_for(lambda: gone(worker))


def test_runs_at_once_share_a_store_and_never_time_side_by_side(tmp_path):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    for folder in (here, elsewhere):
        folder.mkdir()
        write_study(folder, [8], timing={"rounds": 3, "seconds": 0.5})
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(running(f, "--until", "time")) for f in (here, here, elsewhere)]
        assert [run.wait(180) for run in runs] == [0, 0, 0]
    records = rounds_in(here) + rounds_in(elsewhere)
    spans = sorted((r["started_unix_s"], r["started_unix_s"] + r["elapsed_s"]) for r in records)
    assert len(spans) == 6
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(spans))
    assert "0 of 1 cells to run" in (here / "said.txt").read_text()
