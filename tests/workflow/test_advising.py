"""Advice is tried before it is given, and advice that was not tried says so."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import troubled_models as troubled
import yaml
from helpers import (
    CPU,
    NPU,
    command,
    dense,
    measurements,
    needs_qnn,
    normal,
    plan_of,
    run_plan,
    save,
    snakemake,
)

from npubench.analysis import next_step
from npubench.analysis.attempts import Search
from npubench.errors import StoppedError
from npubench.execution.launcher import Launcher
from npubench.finding import Remedy
from npubench.planning.plan import Why
from npubench.store.records import Advice, Attempt
from npubench.store.store import Store
from npubench.workflow.steps import HOW_TO_GO_ON, stopping_on_trouble
from npubench.workflow.todo import find_todo

pytestmark = needs_qnn
STRICT = {"min_snr_db": 25}


def steps_of(sweep, device=NPU, **more):
    """Each cell's result and its next step."""
    study = run_plan(plan_of([sweep], [device], **more), timed=True).study
    return [(result, next_step.of(result, study)) for result in study.results]


def remedies_in(step):
    return [remedy.value for part in step.walk() for remedy in part.remedies]


def two_faults():
    """The overflow is on the CPU, and harmless, until the rank is lowered."""
    graph = """g (float[8, 64] x) => (float[8, 64] y) {
        p = MatMul(x, w) r = Reshape(p, six) square = Mul(r, r) mean = ReduceMean(square, last)
        root = Sqrt(mean) d = Div(r, root) y = Reshape(d, two) }"""
    shapes = {"six": troubled.ints(1, 8, 2, 2, 2, 8), "two": troubled.ints(8, 64)}
    return troubled.saved("two", graph, w=100 * normal(64, 64), last=troubled.ints(-1), **shapes)


def endless():
    graph = """g (float[4, 32] x) => (float[4, 32] y) {
        p = MatMul(x, w)
        [repeat] y = Loop(many, yes, p) <body = b (int64 i, bool go, float[4, 32] a)
            => (bool more, float[4, 32] c) {
            c = Mul(a, half) top = ReduceMax<keepdims = 0>(c) more = Greater(top, half) }> }"""
    constants = {"many": np.int64(99), "yes": np.True_, "half": np.float32(0.5)}
    return troubled.saved("loop", graph, w=normal(32, 32), **constants)


def test_following_what_bench_prints_cures_a_fault_that_hides_another():
    bench = "bench", two_faults(), "--device", "qnn"
    printed = command(*bench).stdout
    (flags,) = set(re.findall(r"Tried `(.*?)`", printed))
    assert re.search(r"`: all on the NPU, \d\d dB emulated", " ".join(printed.split()))
    tried = pd.read_csv("results/bench-two/tables/advice.csv")
    assert list(tried["status"]) == ["inaccurate", "ok"]
    assert json.loads(tried["change"][0]) == {"rewrites": "lower_rank"}
    before = measurements(Path())
    assert command(*bench, *shlex.split(flags)).returncode == 0
    assert list(pd.read_csv("results/bench-two/summary.csv")["status"]) == ["ok"]
    assert measurements(Path()) == before


def test_float_is_repaired_even_if_it_starts_as_wrong_as_the_scheme():
    graph = "g (float[1, 8, 56] x) => (float[1, 8, 16] y) { p = Pad(x, n) y = MatMul(p, w) }"
    model = troubled.saved("pad", graph, n=troubled.ints(0, 0, 0, 0, 0, 8), w=normal(64, 16))
    plan = plan_of([{"model": model, "schemes": ["a16w8"]}], [NPU], accuracy=STRICT)
    study = run_plan(plan).study
    search = Search(study.results[0], study)
    while steps := search.pending():
        for change, parent in steps:
            search.add(change, parent, search.result, study)
    in_float = Remedy("rewrites", "replace_wrong_ops"), Remedy("schemes", "as_is")
    assert in_float in [attempt.remedies for attempt in search.attempts]


def test_nothing_is_tried_without_a_fault():
    ((result, step),) = steps_of({"model": save(Path("fine.onnx"), dense())}, advice=True)
    assert (result.advice.attempts, step) == ((), None)
    assert len(list(Store().root.glob("models/*"))) == 1


def test_advice_that_was_not_tried_says_so():
    ((result, step),) = steps_of({"model": troubled.rank_6()})
    assert (result.advice, step.kind, remedies_in(step)) == (None, "tried.not", ["lower_rank"])
    printed = command("bench", troubled.rank_6(), "--device", "qnn", "--advice-seconds", 0).stdout
    assert "This was not tried" in " ".join(printed.split())


def test_where_nothing_helps_no_remedy_is_named():
    ((result, step),) = steps_of({"model": endless()}, advice=True)
    assert [attempt.cures for attempt in result.advice.attempts] == [False]
    assert (step.kind, remedies_in(step)) == ("tried.in_vain", [])
    assert [part.kind for part in step.walk()][-1] == "loop"


@pytest.mark.slow
def test_the_author_is_told_what_the_nearest_attempt_leaves_wrong():
    """Lowering the rank puts on the NPU an offset that fp16 can't hold beside its values."""
    graph = """g (float[8, 64] x) => (float[8, 64] y) {
        p = MatMul(x, w) r = Reshape(p, six) far = Add(r, offset) s = Sin(far)
        y = Reshape(s, two) }"""
    shapes = {"six": troubled.ints(1, 8, 2, 2, 2, 8), "two": troubled.ints(8, 64)}
    model = troubled.saved("far", graph, w=normal(64, 64), offset=np.float32(2e4), **shapes)
    ((result, step),) = steps_of({"model": model}, advice=True, accuracy=STRICT)
    assert result.advice.attempts[0].status == "inaccurate"
    assert (step.kind, step.causes[0].kind) == ("tried.in_vain", "fp16_cancellation")
    assert remedies_in(step) == []


def test_a_scheme_that_failed_in_the_same_study_is_not_advised():
    sweep = {"model": troubled.outlier_channel(), "schemes": ["u8"]}
    limits = {"min_snr_db": 90}
    ((_, alone),) = steps_of(sweep, accuracy=limits)
    (_, beside), _ = steps_of(sweep | {"schemes": ["u8", "a16w8"]}, accuracy=limits)
    assert (remedies_in(alone), remedies_in(beside)) == (["a16w8"], [])


@pytest.mark.parametrize(("wider_ms", "named"), [(9.8, "as_is"), (4.0, "a16w16")])
@pytest.mark.slow
def test_the_fastest_cure_is_named(wider_ms, named):
    plan = plan_of([{"model": troubled.detector(), "schemes": "u8"}], [NPU], advice=True)
    attempts = tuple(
        Attempt(remedies=(Remedy("schemes", name),), status="ok", evidence="emulated", ms=ms)
        for name, ms in (("a16w16", wider_ms), ("as_is", 9.0))
    )
    run_plan(plan)
    Store().write(plan.cells[0].advice, Advice(attempts=attempts))
    study = run_plan(plan).study
    assert next_step.of(study.results[0], study).get("flags") == f"--scheme {named}"


@pytest.mark.slow
def test_on_real_hardware_a_cure_is_timed_and_float_is_among_those_tried():
    sweep = {"model": troubled.detector(), "schemes": "u8"}
    timing = {"rounds": 1, "iterations": 2}
    ((result, step),) = steps_of(sweep, CPU, advice=True, timing=timing, accuracy=STRICT)
    cures = [attempt for attempt in result.advice.attempts if attempt.cures]
    assert (Remedy("schemes", "as_is"),) in [cure.remedies for cure in cures]
    assert step.get("measured_ms") in [cure.ms for cure in cures if cure.evidence == "measured"]
    assert step.get("measured_ms") > 0


@pytest.mark.slow
def test_what_the_time_limit_cuts_short_is_made_again_for_a_user():
    """The rewrite is quick for the study's own cell, and waits for ever in the attempt."""
    Path("mine.py").write_text(
        "import pathlib, time\n"
        "def same(model):\n"
        f"    mark = pathlib.Path({str(Path('seen').absolute())!r})\n"
        "    time.sleep(600 * mark.exists())\n"
        "    mark.touch()\n"
        "    model.graph.node[0].name = 'changed'\n"
        "    return model\n"
    )
    sweep = {"model": troubled.rank_6(), "rewrites": "mine.py:same"}
    ((result, step),) = steps_of(sweep, advice={"seconds": 2})
    assert [attempt.out_of_time for attempt in result.advice.attempts] == [True]
    assert (step.kind, remedies_in(step)) == ("tried.out_of_time", ["lower_rank"])
    followed = plan_of([sweep | {"rewrites": "mine.py:same+lower_rank"}], [NPU])
    assert find_todo(followed, Store())[followed.cells[0].model] == Why.FAILED_BEFORE


@pytest.mark.slow
def test_the_workflow_tries_advice_once(tmp_path):
    study = {"name": "s", "sweeps": [{"model": troubled.rank_6()}], "devices": [NPU]}
    Path("config.yaml").write_text(yaml.safe_dump(study | {"advice": True}))
    assert "Tried `--rewrite lower_rank`" in snakemake(tmp_path).stdout
    findings = pd.read_csv("results/s/tables/findings.csv")
    assert json.loads(findings["remedies"][0]) == [{"rewrites": "lower_rank"}]
    again = snakemake(tmp_path, "-n")
    assert "Nothing to be done" in again.stdout + again.stderr
    assert command("export", "s").returncode == 0
    assert command("merge", *Path().glob("*.zip"), "--name", "both").returncode == 0
    assert list(pd.read_csv("results/both/tables/advice.csv")["cures"]) == [True]


def test_a_fallback_is_cured_even_in_a_scheme_that_was_wrong_already():
    sweep = {"model": troubled.rank_6(), "schemes": "u8"}
    ((_, step),) = steps_of(sweep, advice=True, compile_only=True, accuracy={"min_snr_db": 90})
    assert step.get("flags") == "--rewrite lower_rank"


def test_the_cpu_keeps_its_result_where_only_the_npu_has_something_to_replace():
    graph = "g (float[8, 32] x) => (int64[8, 32] y) { p = MatMul(x, w) y = Cast<to = 7>(p) }"
    sweep = {"model": troubled.saved("cast", graph, w=normal(32, 32)), "rewrites": "replace_ops"}
    cpu, npu = plan_of([sweep], [CPU, NPU]).cells
    assert cpu.model == npu.model != plan_of([sweep], [CPU]).cells[0].model


def test_a_trial_that_ran_out_of_time_is_repeated_only_if_that_is_asked_for():
    sweep = {"model": save(Path("fine.onnx"), dense())}
    plan, again = (plan_of([sweep], advice=True, retry_failed=asked) for asked in (False, True))
    run_plan(plan)
    Store().write(name := plan.cells[0].advice, Advice(ran_out_s=45))
    assert [name in find_todo(own, Store()) for own in (plan, again)] == [False, True]


def test_a_stop_during_the_trial_says_once_how_to_go_on():
    with (
        pytest.raises(StoppedError) as caught,
        Launcher() as launcher,
        stopping_on_trouble(launcher),
        stopping_on_trouble(launcher),
    ):
        raise KeyboardInterrupt
    assert str(caught.value).count(HOW_TO_GO_ON) == 1
