"""Start a run, and watch its processes."""

import contextlib
import json
import subprocess
import sys
import time

import psutil
from helpers import SNAKEMAKE


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def running(folder, *flags, program=(*SNAKEMAKE, "-c1")):
    """With a terminal of its own, as far as Ctrl-C goes."""
    apart = {"start_new_session": True}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NO_WINDOW}
    with (folder / "said.txt").open("a") as said:
        run = psutil.Popen([*program, *flags], cwd=folder, stdout=said, stderr=said, **apart)
        try:
            yield run
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                run.kill()
            run.wait()


def timers(run):
    """The workers that are timing. One that waits for its job is still in the run's folder."""
    found = []
    for child in run.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "measuring" in child.cmdline() and child.cwd() != run.cwd():
                found.append(child)
    return found


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def rounds_in(folder):
    return [json.loads(p.read_bytes()) for p in folder.glob("results/store/rounds/*.json")]
