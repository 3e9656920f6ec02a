import getpass
import json
import os
import platform
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import command, command_process, needs_qnn

from npubench.backends.catalog import BACKENDS
from npubench.commands.doctor.survey import conclude, survey
from npubench.commands.doctor.text import text
from npubench.hardware.drivers import Driver, system_drivers
from npubench.privacy import redact_all


def test_every_backend_runs_a_model_or_says_why_not_and_nothing_is_left_or_leaked(own_folder):
    done = command_process("doctor", "--json", "--timeout", 120)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    rows = {row["backend"]: row for row in found["backends"]}
    assert list(rows) == list(BACKENDS)
    for row in rows.values():
        assert row["status"] in ("ok", "unavailable"), row
        assert row["evidence"] if row["status"] == "ok" else row["reason"]
    assert (rows["cpu"]["evidence"], rows["cpu"]["cpu_ops"]) == ("measured", 1)
    assert rows["cpu"]["versions"]["onnxruntime"]
    assert not any(own_folder.iterdir())
    for private in (Path.home(), sys.prefix, own_folder):
        assert json.dumps(str(private))[1:-1] not in done.stdout


@needs_qnn
def test_an_emulator_is_not_an_npu_in_use():
    found = survey(["qnn"], 120)
    (qnn,) = found.backends
    if qnn.silicon:
        pytest.skip("this machine has the chip")
    assert (found.npu_used, qnn.status, qnn.evidence, qnn.device_ops) == (
        False,
        "ok",
        "emulated",
        1,
    )
    assert text(found).startswith("Is an NPU being used? No. qnn used Qualcomm's compiler and")

    assert "does have one: intel_vpu" in conclude([qnn], [Driver("NPU", "intel_vpu", None)])[1]
    real = replace(qnn, silicon=True, evidence="measured")
    assert conclude([real], []) == (True, "Yes: a real NPU ran a model, through qnn.")
    assert not conclude([replace(real, accelerator="GPU")], [])[0]


def test_a_crash_a_hang_and_a_broken_plugin_cost_only_their_own_entries(own_folder, monkeypatch):
    plugins = {
        "onnxruntime_ep_webgpu": "import os; os.abort()",
        "onnxruntime_qnn": "import time; time.sleep(600)",
        "onnxruntime_ep_acme": "raise OSError(f'{__file__} is damaged')",
    }
    for name, source in plugins.items():
        (own_folder / f"{name}.py").write_text(source)
    paths = [str(own_folder), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    rows = {row.name: row for row in survey(["webgpu", "ort"], 120).backends}
    assert rows["webgpu"].status == "failed"
    assert "crashed" in rows["webgpu"].reason
    assert "Reinstall onnxruntime, onnxruntime-ep-webgpu" in rows["webgpu"].reason
    assert "is broken: onnxruntime_ep_acme.py is damaged" in rows["ort acme"].reason
    (hung,) = survey(["qnn_gpu"], 1).backends
    assert "no answer in 1 s" in hung.reason


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        (
            "Failed to load /opt/secret/libx.so: no such file",
            "Failed to load libx.so: no such file",
        ),
        (r"error 126 for 'C:\Users\Ann Lee\my app\Qnn.dll'", "error 126 for 'Qnn.dll'"),
        (r"\\server\share\a.dll or ~/work/b.so and /x/y/c.so", "a.dll or b.so and c.so"),
        ("/Users/Ann Lee/Secret Plan 2/lib.dylib is bad", "lib.dylib is bad"),
        (
            "see https://example.org/a/b for I/O, 1 / 2",
            "see https://example.org/a/b for I/O, 1 / 2",
        ),
        ("no access for ann on anns-pc.corp.example", "no access for <user> on <host>"),
        ("/home/ann is full, but cannot be planned", "<user> is full, but cannot be planned"),
    ],
)
def test_users_hosts_and_folders_are_taken_out(raw, clean, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ann")
    monkeypatch.setattr(platform, "node", lambda: "anns-pc.corp.example")
    assert redact_all(raw) == clean


@pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux sysfs")
def test_the_systems_drivers_are_named(tmp_path):
    module = tmp_path / "bus" / "intel_vpu" / "module"
    module.mkdir(parents=True)
    (module / "version").write_text("1.0.0\n")
    device = tmp_path / "class" / "accel" / "accel0" / "device"
    device.mkdir(parents=True)
    (device / "driver").symlink_to(module.parent)
    assert system_drivers(tmp_path) == [Driver("NPU", "intel_vpu", "1.0.0")]


def test_an_unknown_backend_is_refused():
    done = command("doctor", "cude")
    assert done.returncode == 2
    assert "Did you mean 'cuda'" in done.stderr
