import signal
import sys

import pytest

from npubench.errors import StoppedError
from npubench.execution import launcher

_SCRIPT = """
import ctypes, os, signal, time
from npubench.records import Workload
from npubench.worker.serve import serve

def work(fault):
    print("Started.", flush=True)
    yield Workload(samples=1)
    exec(fault)

serve(work)
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(_SCRIPT)
    monkeypatch.setattr(launcher, "SCRIPTS", tmp_path)

    def run(fault, timeout_s=60):
        options = {"scratch": tmp_path / "tmp", "timeout_s": timeout_s, "log": tmp_path / "log"}
        return launcher.run_worker("faulty", fault, **options)

    return run


@pytest.mark.parametrize(
    ("fault", "timeout_s", "reason"),
    [
        ("os.abort()", 60, "crashed"),
        ("raise KeyError('x')", 60, "KeyError"),
        ("ctypes.string_at(0)", 60, "crashed"),
        ("bytearray(2**60)", 60, "ran out of memory"),
        ("time.sleep(600)", 3, "timed out after 3 s"),
    ],
)
def test_a_fault_keeps_the_last_record_and_gives_a_reason(
    worker, tmp_path, fault, timeout_s, reason
):
    record, failure = worker(fault, timeout_s)
    assert record.samples == 1
    assert failure.status == "failed"
    assert reason in failure.reason
    assert failure.passing == ("memory" in reason)
    assert "Started." in (tmp_path / "log").read_text()
    assert not any((tmp_path / "tmp").iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_is_not_stored_as_the_cells_failure(worker):
    with pytest.raises(StoppedError):
        worker(f"os.kill(os.getpid(), {int(signal.SIGINT)})")


def test_a_full_disk_is_not_stored_as_the_cells_failure(worker):
    with pytest.raises(StoppedError, match=r"No space left on device\. Make room"):
        worker("raise OSError(28, 'No space left on device')")
