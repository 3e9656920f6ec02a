"""`inspect --dot` replaces only files that it wrote and nobody has changed."""

import shutil
from xml.etree import ElementTree

import pytest
from helpers import command

from npubench.cli.inspect import inspect
from npubench.errors import InputError

needs_graphviz = pytest.mark.skipif(shutil.which("dot") is None, reason="no Graphviz")


@needs_graphviz
def test_our_own_drawings_are_replaced(tmp_path):
    for workload in ("dispatch", "linear"):
        inspect(workload, dot=tmp_path / "h.dot")
    assert "MatMul" in (tmp_path / "h.dot").read_text()
    assert "MatMul" in "".join(ElementTree.parse(tmp_path / "h.svg").getroot().itertext())


@pytest.mark.parametrize(
    "edit", [lambda text: text.replace("box", "oval"), lambda text: text + "// mine\n", str.upper]
)
def test_an_edited_dot_file_is_kept(edit, tmp_path):
    path = tmp_path / "h.dot"
    inspect("dispatch", dot=path)
    path.write_text(edited := edit(path.read_text()))
    with pytest.raises(InputError, match="give --dot another name"):
        inspect("dispatch", dot=path)
    assert path.read_text() == edited


def test_a_file_that_holds_the_same_drawing_without_a_checksum_is_replaced(tmp_path):
    path = tmp_path / "h.dot"
    inspect("dispatch", dot=path)
    signed = path.read_text()
    path.write_text(signed[: signed.index("// npubench")])
    inspect("dispatch", dot=path)
    assert path.read_text() == signed


@needs_graphviz
def test_an_unrelated_svg_is_skipped_and_an_unrelated_dot_file_refused(tmp_path):
    for name in ("h.svg", "mine.dot"):
        (tmp_path / name).write_bytes(b"\xffmine")
    done = command("inspect", "dispatch", "--dot", tmp_path / "h.dot")
    assert done.returncode == 0
    assert "h.svg was not written by npubench" in done.stdout + done.stderr
    assert command("inspect", "dispatch", "--dot", tmp_path / "mine.dot").returncode == 2
    assert {(tmp_path / name).read_bytes() for name in ("h.svg", "mine.dot")} == {b"\xffmine"}
