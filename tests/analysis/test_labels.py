from pathlib import Path

import pytest
from made_up import CPU, NPU, accuracy_of, result, study, with_spec

from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.commands.compare.changes import compare
from npubench.commands.compare.folder import read_folder
from npubench.report.files import write_tables
from npubench.store.labels import Labels

WRONG = accuracy_of(2)


def inputs(*paths, digest=""):
    return {"inputs": tuple(map(Path, paths)), "digest": digest}


def labels_of(specs, devices=None):
    pairs = zip(devices or [CPU] * len(specs), specs, strict=True)
    cells = [with_spec(result(device, 1, name="m"), **spec).cell for device, spec in pairs]
    return list(map(Labels(cells).workload, cells))


@pytest.mark.parametrize(
    ("specs", "labels"),
    [
        ([inputs("day/a.npz"), inputs("night/b.npz")], ["m inputs=a.npz", "m inputs=b.npz"]),
        (
            [inputs("day/in.npz"), inputs("night/in.npz"), inputs("dusk/x.npz")],
            ["m inputs=day/in.npz", "m inputs=night/in.npz", "m inputs=x.npz"],
        ),
        (
            [inputs("/data/day/v1/in.npz"), inputs("/data/night/v1/in.npz")],
            ["m inputs=day/v1/in.npz", "m inputs=night/v1/in.npz"],
        ),
        (
            [{"calibration": (Path(f"{folder}/c.npz"),)} for folder in "ab"],
            ["m calibration=a/c.npz", "m calibration=b/c.npz"],
        ),
        (
            [{"revision": name, "file": Path(name, "m")} for name in ("v1", "v2")],
            ["m revision=v1", "m revision=v2"],
        ),
        (
            [inputs("in.npz", digest="0123456aaa"), inputs("in.npz", digest="0123456bbb")],
            ["m digest=0123456a", "m digest=0123456b"],
        ),
    ],
)
def test_a_label_shows_just_enough_to_be_distinct(specs, labels):
    assert labels_of(specs) == labels


@pytest.mark.parametrize("other", [inputs("/b/in.npz", digest="abc"), inputs("/a/in.npz")])
def test_one_workload_on_two_machines_keeps_one_label(other):
    assert labels_of([inputs("/a/in.npz", digest="abc"), other], [CPU, NPU]) == ["m", "m"]


@pytest.mark.parametrize("paths", [("day/in.npz", "night/in.npz"), ("in.npz", "in.npz")])
def test_the_failing_one_of_two_alike_sweeps_shows_everywhere(tmp_path, paths):
    def made(**night):
        return study(
            with_spec(result(CPU, 1), **inputs(paths[0], digest="aaa")),
            with_spec(result(CPU, 1, **night), **inputs(paths[1], digest="bbb")),
        )

    view = View(made(accuracy=WRONG))
    assert "1 of 2 answers passed" in headlines(view)["accuracy"]
    assert view.summary["profile"].nunique() == 2
    write_tables(made(), tmp_path / "a")
    write_tables(made(accuracy=WRONG), tmp_path / "b")
    found = compare(read_folder(tmp_path / "a"), read_folder(tmp_path / "b"), 10, 1)
    assert {c.cell for c in found.changes if c.regression} == {
        f"{view.summary['label'][1]} u8_io on cpu (burst)"
    }


def test_compare_keeps_both_rows_of_an_old_summary_whose_labels_collide(tmp_path):
    write_tables(study(result(CPU, 1), result(CPU, 1)), tmp_path / "a")
    write_tables(study(result(CPU, 1, accuracy=WRONG), result(CPU, 1)), tmp_path / "b")
    found = compare(read_folder(tmp_path / "a"), read_folder(tmp_path / "b"), 10, 1)
    assert (found.cells, found.regressions) == (2, 2)


def test_a_finding_compares_a_cell_only_with_those_of_its_own_shape():
    def cell(scheme, ms, size):
        made = result(NPU, ms, scheme=scheme, profile=None)
        return with_spec(made, shapes={"x": (size,)})

    view = View(study(cell("u8", 10, 64), cell("u8_io", 10, 64), cell("u8_io", 1, 8)))
    assert "conversion" not in list(view.findings["kind"])
