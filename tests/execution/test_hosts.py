"""Workers in another Python, and behind a real OpenSSH server on loopback."""

import contextlib
import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import threading
import time
import venv
from importlib import metadata
from pathlib import Path

import psutil
import pytest
from helpers import CPU, ROOT, TINY, plan_of, run_plan
from packaging.requirements import Requirement

from npubench import privacy
from npubench.execution import remote

SSHD = shutil.which("sshd", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
BRIEF = {"rounds": 2, "iterations": 3}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes symbolic links")


@pytest.fixture(scope="module")
def worker_python(tmp_path_factory):
    """An environment that holds envs/worker.txt and nothing else, linked from this one."""
    folder = tmp_path_factory.mktemp("wörker env")
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    lines = (ROOT / "envs/worker.txt").read_text().splitlines()
    wanted = [Requirement(line) for line in lines if not line.startswith("#")]
    while wanted:
        requirement = wanted.pop()
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            found = metadata.distribution(requirement.name)
            wanted += map(Requirement, found.requires or ())
            for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                with contextlib.suppress(FileExistsError):
                    (site / top).symlink_to(found.locate_file(top))
    return folder / "bin/python"


def test_a_worker_needs_only_its_own_requirements(worker_python, own_folder):
    for absent in ("npubench", "snakemake", "pandas", "pydantic"):
        assert subprocess.run([worker_python, "-Ic", f"import {absent}"], stderr=-3).returncode
    devices = [CPU, CPU | {"name": "other", "python": worker_python.parents[1]}]
    plan = plan_of([TINY | {"schemes": "u8"}], devices, timing=BRIEF)
    view = run_plan(plan, timed=True)
    assert list(view.summary["status"]) == ["ok", "ok"]
    assert plan.versions["other: onnxruntime"] == plan.versions["onnxruntime"]
    here, there = (result.rounds[0] for result in view.study.results)
    assert here.heat == there.heat != ""


def test_a_python_that_lacks_them_gives_rows_with_the_cure(tmp_path, monkeypatch):
    venv.create(tmp_path, symlinks=True)
    monkeypatch.setenv("NPUBENCH_PYTHON", str(tmp_path))
    (row,) = run_plan(plan_of([TINY])).summary.itertuples()
    assert row.status == "unavailable"
    assert "No module named" in row.reason
    assert "envs/worker.txt" in row.reason


class Server:
    def __init__(self, folder):
        self.folder = folder
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)

    def start(self):
        settings = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.folder / "host",
            "AuthorizedKeysFile": self.folder / "user.pub",
            "StrictModes": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "PidFile": "none",
            # As a login script might.
            "ForceCommand": 'printf Welcome; eval "$SSH_ORIGINAL_COMMAND"',
        }
        flags = [f"-o{name}={value}" for name, value in settings.items()]
        self.process = psutil.Popen([SSHD, "-Dq", "-f", os.devnull, *flags])
        while self.process.poll() is None and not self.process.net_connections():
            time.sleep(0.02)

    def drop_links(self):
        for child in self.process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if child.name().startswith("sshd"):
                    child.kill()

    def stop(self):
        if self.process.poll() is None:
            self.drop_links()
            self.process.kill()
            self.process.wait()

    def device(self, python, **more):
        options = ["-F", os.devnull, "-p", self.port, "-i", self.folder / "user"]
        options += ["-oStrictHostKeyChecking=no", f"-oUserKnownHostsFile={self.folder}/known"]
        login = {"ssh": f"{getpass.getuser()}@127.0.0.1", "ssh_options": options}
        return CPU | login | {"python": python, "folder": self.folder / "far side"} | more


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    if not SSHD:
        pytest.skip("no OpenSSH server is installed")
    monkeypatch.setattr(remote, "PAUSES_S", (0.05, 0.05))
    made = Server(tmp_path_factory.mktemp("sshd"))
    made.start()
    yield made
    made.stop()


def test_a_board_over_ssh(server, worker_python, own_folder, capsys):
    def run(rounds, again=False):
        devices = [server.device(worker_python, name=name) for name in ("board", "twin")]
        plan = plan_of([TINY | {"schemes": "u8"}], devices, timing=BRIEF | {"rounds": rounds})
        forced = [name for entry in plan.cells for name in entry.rounds] if again else []
        return run_plan(plan, timed=True, forced=forced)

    def sent():
        return {p: p.stat().st_mtime_ns for p in server.folder.glob("far side/*/*/*.onnx")}

    view = run(1)
    assert list(view.summary["status"]) == ["ok", "ok"]
    assert view.study.results[0].rounds[0].machine.host == socket.gethostname()
    first = sent()
    assert len(first) == 2
    assert "127.0.0.1" not in str(privacy.redact_config(view.study.config))

    workers = []

    def drop_while_timing():
        while not workers:
            for child in server.process.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    workers.extend([child] * ("measuring" in " ".join(child.cmdline())))
        server.drop_links()

    threading.Thread(target=drop_while_timing, daemon=True).start()
    assert list(run(2).summary["rounds"]) == [2, 2]
    assert "Trying again" in capsys.readouterr().err
    assert sent() == first
    assert not [w for w in psutil.wait_procs(workers, 5)[1] if w.status() != psutil.STATUS_ZOMBIE]

    server.stop()
    assert list(run(2, again=True).summary["status"]) == ["ok", "ok"]
    lost = run(3).summary
    assert list(lost["status"]) == ["unavailable"] * 2
    assert "Connection refused" in lost["reason"][0]
    assert "127.0.0.1" not in lost["reason"][0]
    server.start()
    assert list(run(3).summary["rounds"]) == [3, 3]
    assert not any(json.loads(p.read_bytes())["failure"] for p in own_folder.glob("*/*/rounds/*"))


def test_a_login_or_a_python_that_fails_says_which(server, worker_python, own_folder):
    (entry,) = plan_of([TINY], [server.device("/no/such/python")]).cells
    assert "Its Python didn't start" in entry.refusal.reason
    (server.folder / "user.pub").write_text("")
    (entry,) = plan_of([TINY], [server.device(worker_python)]).cells
    assert entry.refusal.status == "unavailable"
    assert "Permission denied" in entry.refusal.reason


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("Connection to board.corp.example closed by remote host.", "the link dropped"),
        ("Connection closed by fe80::1%eth0 port 22", "Connection closed"),
        ("ann@board.corp.example: Permission denied (publickey).", "Permission denied"),
        ("ssh: Could not resolve hostname board.corp.example: no such", "Could not resolve"),
    ],
)
def test_a_row_gives_the_cause_but_never_opensshs_own_words(said, reason, tmp_path, monkeypatch):
    (tmp_path / "ssh").write_text(f"#!/bin/sh\necho '{said}' >&2\nexit 255\n")
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    (entry,) = plan_of([TINY], [CPU | {"ssh": "alias"}]).cells
    assert reason in entry.refusal.reason
    assert not re.search("corp|fe80|ann@", entry.refusal.reason)
