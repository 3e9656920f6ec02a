"""Rounds that earlier releases stored, for cells whose keys or models have changed since.

The keys below are the ones that the planner of c2e9b72 gave to these cells, on the made-up machine.
"""

import json
from pathlib import Path

import pytest
from helpers import normal, parse, plan_of, save

from npubench.hardware import machine
from npubench.store import keys
from npubench.store.records import Round
from npubench.store.store import Store
from npubench.workflow.todo import find_todo

OWN = {"name": "own", "base": "u8", "symmetric": True}
ENDINGS = {
    "relu": "y = Relu(p)",
    "softmax": "y = Softmax(p)",
    "log": "s = Softmax(p) y = Log(s)",
}


@pytest.fixture(autouse=True)
def made_up_machine(monkeypatch):
    monkeypatch.setattr(machine, "version", lambda package: "1")
    monkeypatch.setattr(keys, "environment", lambda *_: "of the fixture")


def planned(ending, scheme):
    graph = f"g (float[4, 32] x) => (float[4, 32] y) {{ p = MatMul(x, w) {ENDINGS[ending]} }}"
    file = save(Path(f"{ending}.onnx"), parse(graph, w=normal(32, 32)))
    return plan_of([{"model": file, "schemes": scheme}], schemes=[OWN], timing={"rounds": 2})


@pytest.mark.parametrize(
    ("ending", "scheme", "key", "kept"),
    [
        ("relu", "u8", "bc491cf0eaa9d106", True),
        ("relu", "own", "b9c87aa7e6ba28c1", True),
        ("softmax", "as_is", "fb2819d38b015bad", True),
        ("softmax", "u8", "567b627e79167d33", True),
        ("softmax", "own", "9de2eef98a8d3cb1", True),
        ("log", "as_is", "249658fd6e19575e", True),
        ("log", "u8", "1ebb239df7dc6ad2", False),
        ("log", "own", "a494ac518b74b0d1", False),
    ],
)
def test_they_are_kept_unless_the_model_is_now_converted_differently(ending, scheme, key, kept):
    old = Path(f"results/store/rounds/{key}-1.json")
    old.parent.mkdir(parents=True)
    old.write_text(stored := json.dumps({"format_version": 1, "samples_ns": [7]}))
    plan = planned(ending, scheme)
    first, second = plan.cells[0].rounds
    assert {first, second} & find_todo(plan, Store()).keys() == (
        {second} if kept else {first, second}
    )
    assert Store().recall(first, Round) == (Round(samples_ns=(7,)) if kept else None)
    assert old.read_text() == stored


def test_a_round_that_was_timed_since_is_not_replaced():
    (first, _), old = planned("softmax", "u8").cells[0].rounds, "rounds/567b627e79167d33-1.json"
    Store().write(first, Round(samples_ns=(9,)))
    Store().write(old, Round(samples_ns=(7,)))
    planned("softmax", "u8")
    assert Store().read(first, Round).samples_ns == (9,)


@pytest.mark.parametrize(("ending", "kept"), [("relu", True), ("softmax", False)])
def test_the_first_releases_round_of_another_conversion_is_set_aside(ending, kept):
    """3eeb5ed gave every preset the key that it has today."""
    name = planned(ending, "u8").cells[0].rounds[0]
    (old := Store().root / name).parent.mkdir()
    old.write_text(stored := json.dumps({"format_version": 1, "samples_ns": [7]}))
    assert (name not in find_todo(planned(ending, "u8"), Store())) == kept
    copies = [path.read_text() for path in Store().root.glob("replaced/*")]
    assert (old.read_text() == stored, copies) == ((True, []) if kept else (False, [stored]))
