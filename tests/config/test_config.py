import codecs
import json
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import CPU, ROOT, TINY, dense, needs_qnn, plan_document, plan_of, save

from npubench.config.document import read_document
from npubench.errors import InputError
from npubench.hardware import machine
from npubench.paths import ready_studies
from npubench.planning.json_schema import schema

STUDY = """\
name: demo
sweeps:
  - workload: matmul
    params: {k: [64, 128]}
    schemes: [fp32, u8]
devices:
  - {name: cpu, backend: cpu, modes: [single]}
timing: {rounds: 2}
"""
MANY = list(range(1, 101))
ALIAS_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9)
)


def plan_text(text, encode=str.encode):
    Path("study.yaml").write_bytes(encode(text))
    return plan_document(read_document(Path("study.yaml")))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "schemes",
            "shemes",
            "line 5: sweeps[0].shemes: unknown key 'shemes'. Did you mean 'schemes'?",
        ),
        ("sweeps", "sweep", "Did you mean 'sweeps'?"),
        ("rounds", "round", "line 8: timing.round: unknown key 'round'. Did you mean 'rounds'?"),
        ("u8]", "fp61]", "Did you mean 'fp16'?"),
        (
            "single",
            "singel",
            "line 7: devices[0].modes: unknown mode 'singel'. Did you mean 'single'?",
        ),
        ("matmul", "matmull", "Did you mean 'matmul'?"),
        ("backend: cpu", "backend: qn", "Did you mean 'qnn'?"),
        ("{k:", "{kk:", "unknown parameter 'kk'. Did you mean 'k'?"),
        ("64,", "0,", "line 4: sweeps[0].params.k: k must be a whole number of 1 or more, not '0'"),
        ("64,", "6.5,", "not '6.5'"),
        ("64,", "true,", "not 'true'"),
        ("[64, 128]", "[]", "params.k: the list is empty"),
        ("[fp32, u8]", "[]", "schemes: the list is empty"),
        ("rounds: 2", "rounds: 0", "timing.rounds: must be greater than or equal to 1, not '0'"),
        ("timing: {rounds: 2}", "accuracy: {min_snr_db: 0}", "must be greater than 0"),
        ("timing: {rounds: 2}", "name: again", "line 8: 'name' is given twice"),
        ("timing: {rounds: 2}", "  - {name: CPU, backend: cpu}", "two devices are called"),
        ("    schemes", "\tschemes", "line 5: not valid YAML"),
        ("    schemes", "    devices: [gpu]\n    schemes", "unknown device 'gpu'"),
        ("    schemes", "    model: m.onnx\n    schemes", "either `workload` or `model`"),
        ("workload: matmul", "model: absent.onnx", "absent.onnx"),
        ("demo", "../up", "can't name a folder"),
        ("demo", "store", "folder of the raw records"),
        ("rounds: 2", "rounds: 2, Rounds: 3", "line 8: timing: 'Rounds' is given twice"),
        ("timing: {rounds: 2}", "Timing: {Rounds: x}", "line 8: timing.rounds: must be"),
        ("rounds: 2", "rounds: 5000", "less than or equal to 1000"),
        ("{k:", f"{{m: {MANY}, n: {MANY}, batch: {MANY}, k:", "4,000,000 cells, and the limit"),
        ("{k:", "{m: 99999, n: 99999, k:", "line 4: sweeps[0].params: its largest tensor"),
        ("demo", "[" * 40 + "]" * 40, "nested more than 32 deep"),
        ("demo", "[" * 4000, "nested more than 32 deep"),
        ("demo", "&a [*a]", "an alias holds itself"),
        ("name: demo", ALIAS_BOMB, "more than 200,000 values"),
        ("name: demo", ALIAS_BOMB.replace("[*", "{<<: [*").replace("]\n", "]}\n"), "200,000"),
        ("demo", "x" * 4_000_000, "is over 4,000,000 bytes"),
        ("backend: cpu", "backend: cpu, python: nowhere/python", "there is no Python at"),
        ("backend: cpu", "backend: cpu, ssh: -oProxyCommand=x", "Put flags under `ssh_options`"),
        ("backend: cpu", "backend: cpu, folder: x", "need `ssh`"),
        (STUDY, "", "holds no study"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named_with_its_place_and_cure(old, new, expected):
    with pytest.raises(InputError) as caught:
        plan_text(STUDY.replace(old, new))
    assert str(caught.value).startswith("study.yaml")
    assert expected in str(caught.value)


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("64", '"64"').replace("fp32", "FP32").encode(),
        lambda text: text.replace("[single]", "single").replace("128", "128, 64").encode(),
    ],
)
def test_a_study_means_the_same_however_it_is_saved(encode):
    assert plan_text(STUDY, encode).cells == plan_text(STUDY).cells


@pytest.mark.parametrize(
    "path",
    [r"my módels\new's\a.onnx", r'"my módels\new\'s\a.onnx"'.replace("\\'", "'"), "~/my módels"],
)
def test_paths_as_people_type_them(path, own_folder, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(own_folder))
    file = save(own_folder / "my módels" / "new's" / "a.onnx", dense())
    (entry,) = plan_text(f"sweeps:\n  model: {path}\ndevices: {{backend: cpu}}").cells
    assert entry.cell.workload.file.samefile(file)


def test_the_published_schema_is_current_and_agrees_with_the_reader():
    published = json.loads((ROOT / "workflow/config.schema.json").read_bytes())
    assert published == schema(), "Run: npubench schema > workflow/config.schema.json"
    jsonschema.Draft202012Validator.check_schema(published)
    valid = jsonschema.Draft202012Validator(published).is_valid
    assert all(valid(yaml.safe_load(path.read_bytes())) for path in ready_studies().values())
    assert valid(
        yaml.safe_load(STUDY.replace("[single]", "4").replace("2}", "'2'}") + "energy: true")
    )
    for old, new in (("schemes", "shemes"), ("rounds: 2", "rounds: 0"), ("[fp32, u8]", "[]")):
        assert not valid(yaml.safe_load(STUDY.replace(old, new)))


def test_yaml_anchors_share_settings():
    text = STUDY.replace("  - workload", "  - &base\n    workload")
    text = text.replace("devices:", "  - {<<: *base, schemes: [s8]}\ndevices:")
    assert [e.cell.scheme for e in plan_text(text).cells] == ["fp32", "u8"] * 2 + ["s8"] * 2


@needs_qnn
# The gallery's models must be downloaded.
@pytest.mark.parametrize("name", sorted(ready_studies().keys() - {"gallery"}))
def test_every_ready_study_plans(name, monkeypatch):
    monkeypatch.setattr("npubench.planning.installs.python_for", lambda *_: sys.executable)
    plan = plan_document(read_document(ready_studies()[name]))
    assert plan.name == name
    # Linux has Intel's compiler only with its toolkit.
    cells = (entry for entry in plan.cells if entry.cell.device.target.backend != "intel")
    refusals = (entry.refusal for entry in cells if entry.refusal)
    assert {refusal.finding and refusal.finding.kind for refusal in refusals} <= {
        "scope.no_tensors"
    }


def keys(*arguments, **more):
    entry = plan_of(*arguments, **more).cells[0]
    return entry.model, entry.check, entry.rounds[0]


def test_only_what_can_change_a_record_changes_its_name():
    model, check, timing = base = keys([TINY])
    assert keys([TINY], name="x", timing={"rounds": 9}, accuracy={"min_snr_db": 3}) == base
    for other in (keys([TINY], timing={"warmup": 9}), keys([TINY], [CPU | {"name": "twin"}])):
        assert other[:2] == (model, check)
        assert other[2] != timing
    assert set(keys([TINY | {"seed": 1}])).isdisjoint(base)


@pytest.mark.parametrize("changed", ["version", "machine"])
def test_a_new_runtime_or_machine_measures_again(changed, monkeypatch):
    before = keys([TINY])
    if changed == "version":
        real = machine.version
        monkeypatch.setattr(machine, "version", lambda n: "99" if n == "onnxruntime" else real(n))
    else:
        monkeypatch.setattr(machine, "processor", lambda: "another")
    assert set(keys([TINY])[1:]).isdisjoint(before)
