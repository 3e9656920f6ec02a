import queue
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import TINY, plan_of

from npubench.store.store import Store
from npubench.workflow import progress as module
from npubench.workflow.progress import Progress
from npubench.workflow.todo import find_todo


@pytest.fixture
def run():
    """Two cells of two rounds each, with a clock that moves only when a test says so."""
    plan = plan_of([TINY], [{"backend": "cpu", "modes": ["single", "all"]}], timing={"rounds": 2})
    plan = replace(plan, todo=find_todo(plan, Store()))
    made = SimpleNamespace(plan=plan, now=0.0, lines=queue.SimpleQueue())
    made.progress = Progress(plan, made.lines.put, lambda: made.now)
    return made


def step(run, names, seconds):
    with run.progress.running(names):
        run.now += seconds
    for name in names:
        run.progress.done(name)


def said(run):
    return [run.lines.get() for _ in range(run.lines.qsize())]


def test_a_line_names_the_step_that_starts_and_time_left_follows_the_pace(run):
    first, second = run.plan.cells
    for name in first.names:
        step(run, [name], 10)
    run.progress.drop(second.rounds[1:])
    step(run, second.rounds[:1], 10)
    assert said(run)[-3:] == [
        f"[0/2 cells done, about 30 s left] time {run.plan.label(first.rounds[1])}",
        f"[1/2 cells done, about 10 s left] time {run.plan.label(second.rounds[0])}",
        "[2/2 cells done]",
    ]


def test_a_long_step_keeps_telling_and_claims_no_time_that_it_has_overrun(run, monkeypatch):
    monkeypatch.setattr(module, "_DURING_STEP_S", 0.001)
    check = run.plan.cells[0].check
    with run.progress.running([check]):
        for run.now in (60, 300):
            words = f"check {run.plan.label(check)} ({run.now} s so far)"
            assert run.lines.get(timeout=60) == f"[0/2 cells done, time left unknown] {words}"


def test_only_longer_steps_of_its_kind_tell_what_is_left_of_one(run):
    first, second = run.plan.cells
    run.progress.drop(first.untimed)
    step(run, first.rounds[:1], 2)
    step(run, first.rounds[1:], 40)
    run.progress.drop(second.rounds[1:])
    with run.progress.running(second.rounds[:1]):
        said(run)
        run.now += 30
        run.progress.tell()
    assert "about 10 s left" in said(run)[0]


def test_interleaved_steps_share_their_time(run):
    first, second = run.plan.cells
    run.progress.drop(first.untimed)
    step(run, [first.rounds[0], second.rounds[0]], 20)
    step(run, [first.rounds[1], second.rounds[1]], 20)
    line = said(run)[0]
    assert ("about 20 s left" in line, line.endswith("and 1 more")) == (True, True)


def test_quick_steps_are_silent_but_a_failure_is_told_at_once(run):
    first = run.plan.cells[0]
    step(run, [first.workload], 1)
    run.progress.done(first.model, "It broke.")
    (line,) = said(run)
    assert line.endswith(f"build {run.plan.label(first.model)}: It broke.")
