import itertools
import time
from dataclasses import replace

import pytest
from helpers import TINY, plan_of

from npubench.store.store import Store
from npubench.workflow.progress import Progress
from npubench.workflow.todo import find_todo

pytestmark = pytest.mark.fast


def test_cells_finish_with_their_last_round_and_time_left_follows_the_pace(monkeypatch, capsys):
    plan = plan_of([TINY], [{"backend": "cpu", "modes": ["single", "all"]}], timing={"rounds": 2})
    monkeypatch.setattr(time, "monotonic", itertools.count(0, 10).__next__)
    progress = Progress(replace(plan, todo=find_todo(plan, Store())))
    first, second = plan.cells
    for name in first.names:
        progress.done(name, "step")
    progress.drop(second.rounds[1:])
    progress.done(second.rounds[0], "step")
    assert capsys.readouterr().err.splitlines()[-3:] == [
        "[0/2 cells done, about 30 s left] step",
        "[1/2 cells done, about 20 s left] step",
        "[2/2 cells done, about 0 s left] step",
    ]
