"""Imports point down the list in docs/architecture.md."""

import ast
import graphlib
import pkgutil
import re

from helpers import ROOT

SOURCE = ROOT / "src/npubench"


def imported_by(package):
    nodes = (
        node
        for path in (SOURCE / package).rglob("*.py")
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


def test_the_report_needs_no_worker():
    assert "worker" not in imported_by("analysis") | imported_by("report")


def test_no_circle_of_imports():
    """Imports inside functions and for type checkers count too."""
    dotted = {".".join(p.relative_to(SOURCE.parent).parts): p for p in SOURCE.rglob("*.py")}
    files = {re.sub(r"(\.__init__)?\.py$", "", name): path for name, path in dotted.items()}
    graph = {name: set(modules_imported(path, files)) for name, path in files.items()}
    assert "npubench.store.records" in graph["npubench.store.store"]
    # It raises CycleError, which lists the circle.
    graphlib.TopologicalSorter(graph).prepare()


def modules_imported(path, known):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in known)
        elif isinstance(node, ast.ImportFrom) and node.module in known:
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in known else node.module for member in members)


def test_every_function_that_is_named_as_text_exists():
    """mypy can't see these."""
    texts = (path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    names = {name for text in texts for name in re.findall(r'"(npubench[\w.]+:\w+)"', text)}
    assert "npubench.worker.check:check_model" in names
    assert [name for name in names if not pkgutil.resolve_name(name)] == []
