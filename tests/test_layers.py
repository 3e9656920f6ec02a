"""Imports point down the list in docs/architecture.md."""

import ast
import re

from helpers import ROOT


def imported_by(package):
    nodes = (
        node
        for path in (ROOT / "src/npubench" / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("npubench.")
    )
    return {node.module.split(".")[1] for node in nodes}


def test_no_package_imports_one_above_it():
    manual = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    layers = re.findall(r"^\| `(\w+)/` \|", manual, re.M)
    assert set(layers) == {p.parent.name for p in ROOT.glob("src/npubench/*/__init__.py")}
    upward = {name: imported_by(name) & set(layers[:rank]) for rank, name in enumerate(layers)}
    assert {name: found for name, found in upward.items() if found} == {}


def test_the_report_needs_no_backend():
    assert (imported_by("analysis") | imported_by("report")).isdisjoint({"backends", "worker"})
