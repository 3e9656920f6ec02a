import ctypes
import os
import pkgutil
import signal
import sys
import threading

import psutil
import pytest

from npubench.errors import StoppedError
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.store.records import Round, Workload
from npubench.worker.serve import WARM_UP

_WORK = """
import os, signal, sys, time, psutil
from npubench.store.records import Round, Workload

def work(fault):
    print("Started.", flush=True)
    yield Workload(samples=1)
    exec(fault)

def identify(_):
    global jobs
    jobs = globals().get("jobs", 0) + 1
    yield Round(runs=jobs, threads=psutil.Process().ppid(), load_ns=os.getpid())

def meet(folder):
    open(f"{folder}/{os.getpid()}", "w").close()
    while len(os.listdir(folder)) < 2:
        time.sleep(0.01)
    # Both have begun, and the launcher is about to divide the cores.
    time.sleep(0.5)
    yield Round(samples_ns=tuple(psutil.Process().cpu_affinity()))
    time.sleep(0.5)
"""


@pytest.fixture(scope="module", autouse=True)
def faulty_module(tmp_path_factory):
    """With this variable set, a launcher starts its own workers."""
    folder = tmp_path_factory.mktemp("faulty")
    (folder / "faulty.py").write_text(_WORK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.fixture(scope="module" if sys.platform == "linux" else "function")
def launcher(tmp_path_factory):
    """Where workers fork, one launcher meets all of the faults, as it would in a study."""
    with Launcher() as made:
        made.scratch = tmp_path_factory.mktemp("scratch")
        yield made


@pytest.mark.parametrize("mode", ["untimed", "measuring"])
@pytest.mark.parametrize(
    ("fault", "timeout_s", "reason"),
    [
        ("os.abort()", 60, "crashed"),
        pytest.param(
            *("os._exit(0)", 60, "exit status 0"),
            marks=pytest.mark.skipif(sys.platform == "win32", reason="it is taken for Ctrl-C"),
        ),
        ("raise KeyError('x')", 60, "KeyError"),
        ("import faulthandler; faulthandler._sigsegv()", 60, "crashed"),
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
    assert record.failure.transient == ("memory" in reason)
    assert "Started." in log
    assert not any(launcher.scratch.iterdir())
    record, log = launcher.run(Task("faulty:work", "pass", 60, mode=mode), Workload)
    assert (record.failure, log.count("Started."), "Traceback" in log) == (None, 1, False)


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


@pytest.mark.parametrize("name", [name for names in WARM_UP.values() for name in names])
def test_what_a_worker_warms_up_exists(name):
    """A worker passes over a name that has moved, and every job would then be slower."""
    assert pkgutil.resolve_name(f"npubench.{name}")


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a worker take a second job")
def test_a_job_goes_to_a_worker_that_has_done_its_imports():
    task = Task("faulty:identify", None, 60)
    with Launcher() as launcher:
        first = launcher.run(task, Round)[0]
        launcher.pool.start_ahead(None, "untimed", 2)
        assert launcher.run(task, Round)[0].threads == first.threads


def test_nothing_is_left_running():
    before = set(psutil.Process().children(recursive=True))
    with Launcher() as launcher:
        launcher.pool.start_ahead(None, "untimed")
        launcher.pool.start_ahead(None, "measuring", 2)
        launcher.pool.wait_until_quiet()
        started = set(psutil.Process().children(recursive=True)) - before
    assert len(started) >= 4
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(started, 1)[1])


def test_ctrl_c_is_not_stored_as_the_cells_failure(launcher):
    fault = f"os.kill(os.getpid(), {signal.SIGINT:d})"
    if sys.platform == "win32":
        fault = "os._exit(0xC000013A - 2**32)"
    with pytest.raises(StoppedError):
        launcher.run(Task("faulty:work", fault, 60), Workload)


@pytest.mark.skipif(sys.platform != "win32", reason="Windows' own exit codes")
def test_a_crash_on_windows_is_named_by_its_code(launcher):
    record, _ = launcher.run(Task("faulty:work", "os._exit(0xC0000005 - 2**32)", 60), Workload)
    assert record.failure.reason == "The worker crashed with exit status 0xc0000005."


@pytest.mark.skipif(sys.platform != "win32", reason="asks Windows")
def test_windows_stays_awake_for_as_long_as_a_launcher_lives():
    def requests():
        state = ctypes.windll.kernel32.SetThreadExecutionState(ctypes.c_uint32(0x80000000))
        ctypes.windll.kernel32.SetThreadExecutionState(state)
        return state & 0x3

    # The first time, the state may be that of another test's launcher.
    for _ in range(2):
        with Launcher():
            assert requests() == 0x3
        assert requests() == 0


@pytest.mark.parametrize("ending", ["os.abort()", "time.sleep(600)"])
def test_a_crash_or_a_hang_as_the_libraries_unload_costs_nothing(launcher, ending):
    fault = f"os._exit = lambda status: {ending}"
    record, _ = launcher.run(Task("faulty:work", fault, 60, mode="measuring"), Workload)
    assert (record.samples, record.failure) == (1, None)


def test_a_missing_runtime_library_is_named_with_its_cure(launcher):
    said = "DLL load failed while importing onnxruntime_pybind11_state: Das Modul fehlt."
    record, _ = launcher.run(Task("faulty:work", f"raise ImportError({said!r})", 60), Workload)
    assert (record.failure.status, record.failure.transient) == ("unavailable", True)
    assert "Visual C++ Redistributable" in record.failure.reason


def test_what_native_code_prints_to_standard_output_can_be_read_back(launcher):
    fault = """
import ctypes
from npubench.backends import native_log
start = native_log.position()
ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).puts(b"spill_bytes=7")
assert "spill_bytes=7" in native_log.since(start)
"""
    assert launcher.run(Task("faulty:work", fault, 60), Workload)[0].failure is None


def test_a_full_disk_is_not_stored_as_the_cells_failure(launcher):
    task = Task("faulty:work", "raise OSError(28, 'No space left on device')", 60)
    with pytest.raises(StoppedError, match=r"No space left on device\. Make room"):
        launcher.run(task, Workload)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGHUP"])
def test_a_worker_ended_from_outside_is_tried_again(launcher, name):
    fault = f"import signal; signal.signal(1, signal.SIG_DFL); signal.raise_signal(signal.{name})"
    record, _ = launcher.run(Task("faulty:work", fault, 60), Workload)
    assert (name in record.failure.reason, record.failure.transient) == (True, True)


def test_the_time_limit_starts_again_with_each_sample(launcher):
    work = "from npubench.worker import pulse; [time.sleep(0.1) for _ in pulse.each(range(30))]"
    record, _ = launcher.run(Task("faulty:work", work, 2), Workload)
    assert record.failure is None


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a worker take a second job")
def test_a_worker_loads_onnx_ir_once_a_job_has_needed_it():
    jobs = ("assert 'onnx_ir' not in sys.modules", "import onnx_ir", "sys.modules['onnx_ir']")
    with Launcher() as launcher:
        records = [launcher.run(Task("faulty:work", job, 60), Workload)[0] for job in jobs]
    assert [record.failure for record in records] == [None] * 3
