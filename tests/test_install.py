"""Qualcomm's wheel is marked for glibc 2.35, which RHEL 9 and Amazon Linux 2023 lack."""

import platform
import sys

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from helpers import ROOT
from packaging import tags

from npubench.backends.qnn import session
from npubench.errors import CellError


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has glibc")
@pytest.mark.parametrize(
    ("machine", "glibc", "installed"),
    [("x86_64", 34, False), ("x86_64", 35, True), ("aarch64", 31, False), ("aarch64", 34, True)],
)
def test_the_plugin_is_required_only_where_pip_takes_it(machine, glibc, installed, monkeypatch):
    supported = [f"manylinux_2_{minor}_{machine}" for minor in range(17, glibc + 1)]
    monkeypatch.setattr(tags, "platform_tags", lambda: supported)
    required = ProjectMetadata(str(ROOT), PluginManager()).core.dependencies_complex.values()
    names = {requirement.name for requirement in required}
    assert ("onnxruntime" in names, "onnxruntime-qnn" in names) == (True, installed)


@pytest.mark.parametrize(
    ("glibc", "cure"),
    [
        ("2.28", "container"),
        ("2.34", "--python-platform"),
        ("2.35", "`pip install onnxruntime-qnn"),
    ],
)
def test_without_the_plugin_the_cure_suits_the_system(glibc, cure, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_qnn", None)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", glibc))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(CellError, match=cure) as raised:
        session.plugin.__wrapped__()
    assert raised.value.status == "unavailable"
