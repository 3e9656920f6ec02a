import os
import sys
from types import SimpleNamespace

import pytest
from helpers import dense, plan_of, save
from offline_hub import offline_hub

from npubench.errors import InputError

SIDE_FILE = {"save_as_external_data": True, "location": "weights.data"}


def cells(sweep):
    return [(e.cell.workload.name, dict(e.cell.workload.params)) for e in plan_of([sweep]).cells]


def test_folders_and_globs_find_models_and_name_them_apart(own_folder):
    for path in ("a/model.onnx", "b/deep/model.onnx", "b/Other.ONNX", "b/.venv/x.onnx"):
        save(own_folder / "my [models]" / path, dense())
    expected = ["a/model.onnx", "Other.ONNX", "deep/model.onnx"]
    assert [name for name, _ in cells({"model": "my [models]"})] == expected
    assert [name for name, _ in cells({"model": "**/model.onnx"})] == expected[::2]


def test_a_dimension_is_an_axis_only_for_the_models_that_have_it(own_folder):
    save(own_folder / "m/fixed.onnx", dense())
    save(own_folder / "m/open.onnx", dense("rows"))
    assert cells({"model": "m", "params": {"rows": [1, 2]}}) == [
        ("fixed.onnx", {}),
        ("open.onnx", {"rows": 1}),
        ("open.onnx", {"rows": 2}),
    ]
    with pytest.raises(InputError, match="Did you mean 'rows'"):
        cells({"model": "m", "params": {"rwos": 1}})
    fixed, left_open = plan_of([{"model": "m"}]).cells
    assert fixed.refusal is None
    assert "'rows' open" in left_open.refusal.reason


def test_a_changed_side_file_measures_again_and_a_touched_one_does_not(tmp_path):
    sweep = {"model": save(tmp_path / "m.onnx", dense(), **SIDE_FILE)}
    side = tmp_path / "weights.data"

    def key():
        return plan_of([sweep]).cells[0].rounds

    first = key()
    os.utime(side, ns=(10**9, 10**9))
    assert key() == first
    side.write_bytes(side.read_bytes()[::-1])
    assert key() != first


def test_side_files_are_found_in_the_hubs_shared_blobs(tmp_path):
    save(tmp_path / "made/m.onnx", dense(), **SIDE_FILE)
    snapshot, own = tmp_path / "hub/models--a--b/snapshots/1", tmp_path / "hub/models--a--b/blobs"
    for name, shared in (("m.onnx", "aa"), ("weights.data", "bb")):
        for folder in (snapshot, own, tmp_path / "hub/blobs" / shared):
            folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / "made" / name).rename(tmp_path / "hub/blobs" / shared / "hash")
        try:
            (own / shared).symlink_to(f"../../blobs/{shared}/hash")
        except OSError:
            pytest.skip("this account can't make links")
        (snapshot / name).symlink_to(f"../../blobs/{shared}")
    assert plan_of([{"model": str(snapshot / "m.onnx")}]).cells[0].refusal is None


def test_a_hub_model_comes_with_its_side_file_and_revision(tmp_path, monkeypatch):
    snapshot, fetched = tmp_path / "snapshots" / "0123abc", []
    save(snapshot / "onnx/m.onnx", dense(), **SIDE_FILE)

    def download(repo, name, revision):
        fetched.append((repo, name, revision))
        return str(snapshot / name)

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    spec = plan_of([{"model": "hf://owner/repo@refs/pr/3/onnx/m.onnx"}]).cells[0].cell.workload
    assert (spec.name, spec.revision) == ("owner/repo/onnx/m.onnx", "0123abc")
    assert fetched == [
        ("owner/repo", "onnx/m.onnx", "refs/pr/3"),
        ("owner/repo", "onnx/weights.data", "0123abc"),
    ]
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match="hub extra"):
        plan_of([{"model": "hf://owner/repo/m.onnx"}])


def test_a_cached_hub_model_and_its_side_file_need_no_network(monkeypatch):
    save(offline_hub(monkeypatch) / "onnx/m.onnx", dense(), **SIDE_FILE)
    assert plan_of([{"model": "hf://owner/repo/onnx/m.onnx"}]).cells[0].refusal is None


def test_a_gated_repository_says_how_to_get_access(monkeypatch):
    def download(*_, **__):
        error = OSError("401 Client Error.\n\nCannot access gated repo.")
        error.server_message = "Access to model a/b is restricted. You must have access to it"
        raise error

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    with pytest.raises(InputError, match="is restricted"):
        plan_of([{"model": "hf://a/b/m.onnx"}])
