import os
import signal
import sys
import threading

import psutil
import pytest

from npubench.errors import StoppedError
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.store.records import Round, Workload

_WORK = """
import ctypes, os, signal, time, psutil
from npubench.store.records import Round, Workload

def work(fault):
    print("Started.", flush=True)
    yield Workload(samples=1)
    exec(fault)

def identify(_):
    global jobs
    jobs = globals().get("jobs", 0) + 1
    yield Round(runs=jobs, threads=os.getppid(), load_ns=os.getpid())

def meet(folder):
    open(f"{folder}/{os.getpid()}", "w").close()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    # Both have begun, and the launcher is about to divide the cores.
    time.sleep(0.5)
    yield Round(samples_ns=tuple(psutil.Process().cpu_affinity()))
    time.sleep(0.5)
"""


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(_WORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Launcher() as made:
        made.scratch = tmp_path / "tmp"
        yield made


@pytest.mark.parametrize("mode", ["untimed", "measuring"])
@pytest.mark.parametrize(
    ("fault", "timeout_s", "reason"),
    [
        ("os.abort()", 60, "crashed"),
        ("raise KeyError('x')", 60, "KeyError"),
        ("ctypes.string_at(0)", 60, "crashed"),
        ("bytearray(2**60)", 60, "ran out of memory"),
        ("time.sleep(600)", 1, "timed out after 1 s"),
    ],
)
def test_a_fault_keeps_the_last_record_and_spares_the_next_job(
    launcher, fault, timeout_s, reason, mode
):
    record, log = launcher.run(Task("faulty:work", fault, timeout_s, mode=mode), Workload)
    assert (record.samples, record.failure.status) == (1, "failed")
    assert reason in record.failure.reason
    assert record.failure.passing == ("memory" in reason)
    assert "Started." in log
    assert not any(launcher.scratch.iterdir())
    record, log = launcher.run(Task("faulty:work", "pass", 60, mode=mode), Workload)
    assert (record.failure, log.strip()) == (None, "Started.")


@pytest.mark.parametrize("mode", ["untimed", "measuring"])
def test_no_job_sees_what_another_did_and_a_round_is_no_fork(launcher, mode):
    task = Task("faulty:identify", None, 60, mode=mode)
    records = [launcher.run(task, Round)[0] for _ in range(3)]
    assert [record.runs for record in records] == [1, 1, 1]
    assert len({record.load_ns for record in records}) == 3
    if sys.platform == "linux":
        assert [record.threads == os.getpid() for record in records] == [mode == "measuring"] * 3


@pytest.mark.skipif(sys.platform == "darwin" or os.cpu_count() < 2, reason="divides the cores")
def test_two_emulators_split_the_cores(launcher, tmp_path):
    (tmp_path / "met").mkdir()
    task, shares = Task("faulty:meet", str(tmp_path / "met"), 60, emulates=True), []
    threads = [
        threading.Thread(target=lambda: shares.append(launcher.run(task, Round)[0].samples_ns))
        for _ in range(2)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sorted(shares[0] + shares[1]) == psutil.Process().cpu_affinity()


def test_nothing_is_left_running():
    before = set(psutil.Process().children(recursive=True))
    with Launcher() as launcher:
        launcher.pool.start_ahead(None, "untimed")
        launcher.pool.start_ahead(None, "measuring", 2)
        launcher.pool.wait_until_quiet()
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 4
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(started, 1)[1])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_is_not_stored_as_the_cells_failure(launcher):
    with pytest.raises(StoppedError):
        launcher.run(Task("faulty:work", f"os.kill(os.getpid(), {signal.SIGINT:d})", 60), Workload)


def test_a_full_disk_is_not_stored_as_the_cells_failure(launcher):
    task = Task("faulty:work", "raise OSError(28, 'No space left on device')", 60)
    with pytest.raises(StoppedError, match=r"No space left on device\. Make room"):
        launcher.run(task, Workload)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGHUP"])
def test_a_worker_ended_from_outside_is_tried_again(launcher, name):
    fault = f"import signal; signal.signal(1, signal.SIG_DFL); signal.raise_signal(signal.{name})"
    record, _ = launcher.run(Task("faulty:work", fault, 60), Workload)
    assert (name in record.failure.reason, record.failure.passing) == (True, True)
