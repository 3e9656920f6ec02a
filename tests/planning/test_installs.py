import sys
from dataclasses import replace

import made_up
import pytest
import yaml
from helpers import CPU, NPU, TINY, command, needs_qnn, plan_of, rows_of

import npubench
from npubench.commands.clean import clean
from npubench.config.document import from_values
from npubench.errors import InputError
from npubench.execution.launcher import Launcher
from npubench.planning import installs
from npubench.planning.planner import plan_offline
from npubench.specs import Traits
from npubench.store.store import Store


@pytest.mark.parametrize(
    "more",
    [
        {"versions": {"requests": "2.0"}},
        {"versions": {"onnxruntime": "1.0 --index-url x"}},
        {"versions": {"onnxruntime": "1.0 @ file:///x"}},
        {"versions": {"onnxruntime": "1.27.0"}, "ssh": "board"},
        {"backend": "qnn", "versions": {"onnxruntime": ["1", "2"], "onnxruntime-qnn": ["1", "2"]}},
    ],
)
def test_only_a_release_of_the_backends_own_package_is_installed(more):
    with pytest.raises(
        InputError, match=r"unknown package|no release's number|over `ssh`|one package only"
    ):
        plan_of([TINY], [CPU | more])
    assert not (Store().root / "environments").exists()


def test_a_dry_run_names_every_environment_and_installs_none():
    numbers = ["1.27.0", "1.28.0"]
    asked = {"sweeps": [TINY], "devices": [CPU | {"versions": {"onnxruntime": numbers}}]}
    with Launcher() as launcher:
        plan = plan_offline(from_values(asked), Store(), launcher)
    assert plan.downloads == [f"an environment with onnxruntime {number}" for number in numbers]
    assert (plan.cells, (Store().root / "environments").exists()) == ([], False)


@pytest.mark.parametrize(
    ("package", "runtimes"),
    [
        ("onnxruntime", ["onnxruntime"]),
        ("onnxruntime-gpu", ["onnxruntime-gpu"]),
        ("other", ["onnxruntime"]),
    ],
)
def test_an_environment_gets_one_build_of_the_runtime_and_no_other_plugin(package, runtimes):
    device = replace(made_up.CPU, traits=Traits(packages=(package,)), versions={package: "1.0"})
    lines = installs.requirements_of(device)
    assert f"{package}==1.0" in lines
    assert [line.partition("==")[0] for line in lines if line.startswith("onnxr")] == runtimes


def test_a_release_that_cannot_be_installed_is_a_row_without_pips_words(monkeypatch, capfd):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    old = {"name": "old", "backend": "cpu", "versions": {"onnxruntime": "0.0.1"}}
    here, absent = rows_of([TINY], [CPU, old])
    assert (here.status, absent.status) == ("ok", "unavailable")
    assert absent.reason.startswith("onnxruntime 0.0.1 can't be installed")
    assert "No matching" in capfd.readouterr().err
    assert "No matching" not in absent.reason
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
