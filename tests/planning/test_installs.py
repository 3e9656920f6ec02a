import sys

import pytest
import yaml
from helpers import CPU, NPU, TINY, command, needs_qnn, plan_of, rows_of

import npubench
from npubench.commands.clean import clean
from npubench.config.document import from_values
from npubench.errors import InputError
from npubench.execution.launcher import Launcher
from npubench.planning.planner import plan_offline
from npubench.store.store import Store


@pytest.mark.parametrize(
    "more",
    [
        {"versions": {"requests": "2.0"}},
        {"versions": {"onnxruntime": "1.0 --index-url x"}},
        {"versions": {"onnxruntime": "1.0 @ file:///x"}},
        {"versions": {"onnxruntime": "1.27.0"}, "ssh": "board"},
    ],
)
def test_only_a_release_of_the_backends_own_package_is_installed(more):
    with pytest.raises(InputError, match=r"unknown package|no release's number|over `ssh`"):
        plan_of([TINY], [CPU | more])
    assert not (Store().root / "environments").exists()


def test_a_dry_run_installs_nothing():
    asked = {"sweeps": [TINY], "devices": [CPU | {"versions": {"onnxruntime": "1.27.0"}}]}
    with Launcher() as launcher:
        plan = plan_offline(from_values(asked), Store(), launcher)
    assert (plan.downloads, plan.cells) == (["an environment with onnxruntime 1.27.0"], [])
    assert not (Store().root / "environments").exists()


def test_a_release_that_cannot_be_installed_is_a_row_and_leaves_what_clean_deletes(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    old = {"name": "old", "backend": "cpu", "versions": {"onnxruntime": "0.0.1"}}
    here, absent = rows_of([TINY], [CPU, old])
    assert (here.status, absent.status) == ("ok", "unavailable")
    assert absent.reason.startswith("onnxruntime 0.0.1 can't be installed: No matching")
    assert clean(Store(), everything=True, dry_run=False)[1] > 1e6
    assert not list(Store().root.glob("environments/*/pyvenv.cfg"))


@needs_qnn
@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only the compiler for Linux gives estimates")
def test_the_oldest_and_the_newest_plugin_each_run_in_their_own_environment(tmp_path):
    versions = {"onnxruntime-qnn": ["2.3.0", "2.9.0"], "onnxruntime": "1.27.0"}
    # The oldest refuses Selu and estimates only cycles. The newest gives booleans no scale.
    sweeps = [
        {"workload": "operator", "params": {"op": ["Selu", "Where"]}},
        {"workload": "conv", "schemes": "u8"},
    ]
    study = {"name": "s", "sweeps": sweeps, "devices": [NPU | {"versions": versions}]}
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(study | {"report": {"formats": "svg"}}))
    assert command("run", "s.yaml").returncode == 0
    rows = npubench.load("results/s")["releases"]
    assert rows["status"].tolist() == ["fallback", "ok", "ok", "ok", "ok", "ok"]
    assert rows["outcome"].tolist()[1] == "cured"
    old, new = rows["estimate_ms"].tolist()[4:]
    assert old == pytest.approx(new, rel=0.25)
    assert clean(Store(), everything=False, dry_run=True) == (0, 0)
