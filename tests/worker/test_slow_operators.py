"""What the compiler's estimates say of a slow model, and of one that it can't fit on the chip."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import NPU, needs_qnn, normal, parse, plan_of, remedies_of, run_plan, save

from npubench.analysis import attempts
from npubench.analysis.prose.advice import improvements
from npubench.backends.placement import Origins
from npubench.backends.qnn import estimates, refusals
from npubench.importers.qnn_csv import QnnProfile
from npubench.models.graph.suspects import suspects
from npubench.models.graph.view import Graph
from npubench.specs import Target

ATTENTION = """g (float[1, 12, 512, 32] x, bool[1, 1, 1, 512] mask) => (float[1, 12, 512, 32] y) {
    [keys] t = Transpose<perm = [0, 1, 3, 2]>(x) [scores] s = MatMul(x, t)
    [hide] m = Where(mask, s, low) [weigh] w = Softmax(m) [mix] y = MatMul(w, x) }"""


def compiled(graph, rewrites, scheme="as_is", **weights):
    model = save(Path("model.onnx"), parse(graph, **weights))
    sweep = {"model": model, "rewrites": rewrites, "schemes": [scheme], "compile_only": True}
    return run_plan(plan_of([sweep], [NPU | {"chip": "sa8255"}]))


def test_a_light_operator_is_judged_between_its_products():
    graph = Graph(parse(ATTENTION, low=np.float32(-1e9)))
    by_name = {suspect.nodes[0].name: suspect for suspect in suspects(graph)}
    assert (by_name["hide"].segment, by_name["hide"].bypassed) == (range(1, 5), {"m": "s"})
    assert (by_name["mix"].segment, by_name["mix"].bypassed) == (range(4, 5), {})


def test_a_residual_add_is_not_charged_for_its_branch():
    graph = """g (float[8, 32] x) => (float[8, 32] y) {
        [first] a = MatMul(x, w) [branch] b = MatMul(a, w) [gate] g = Relu(b)
        [join] s = Add(a, g) [last] y = MatMul(s, w) }"""
    named = [suspect.nodes[0].name for suspect in suspects(Graph(parse(graph, w=normal(32, 32))))]
    assert sorted(named) == ["first", "gate"]


@needs_qnn
@pytest.mark.slow
def test_a_where_on_the_scores_is_named_with_its_cure():
    view = compiled(ATTENTION, ["none", "add_masks"], low=np.float32(-1e9))
    plain, cured = (result.check for result in view.study.results)
    first = plain.slowness.causes[0]
    assert (first.get("name"), first.get("spills")) == ("hide", True)
    assert remedies_of(plain.slowness) == [("rewrites", "add_masks")]
    assert cured.slowness is None and cured.basis.ms < plain.basis.ms / 2


@needs_qnn
@pytest.mark.slow
def test_a_slow_convolution_is_named_in_the_next_step():
    graph = """g (float[1, 256, 2400] x) => (float[1, 256, n] y) {
        [long] c = Conv(x, w) [short] y = Conv(c, v) }"""
    view = compiled(graph, ["none"], w=normal(256, 256, 7), v=normal(256, 256, 1))
    [step] = improvements(view)
    assert "Conv 'long' (1x256x2394) takes about" in step.text
    assert "--rewrite conv_rows" in step.text


@needs_qnn
def test_a_convolution_that_is_too_large_is_named_and_its_remedy_compiles():
    graph = "g (float[1, 4096, 8, 8] x) => (float[1, 32, 2, 2] y) { [wide] y = Conv(x, w) }"
    study = compiled(graph, ["none", "split_convs"], w=normal(32, 4096, 7, 7)).study
    plain, split = study.results
    [fault] = attempts.faults_of(plain, study)
    [cause] = fault.causes
    assert (fault.get("place"), cause.kind) == ("Conv 'wide'", "too_large")
    assert cause.get("needed_mb") > cause.get("capacity_mb") == 2**23 / 1e6
    assert remedies_of(fault) == [("rewrites", "split_convs")]
    assert not split.check.failure and split.check.device_ops and not split.check.cpu_ops


def test_the_cause_is_found_after_the_errors_that_follow_from_it():
    graph = """g (float[1, 2, 9] x) => (float[1, 2, 9] y) {
        [product] p = MatMul(x, v) [conv_2] y = Conv(p, w) }"""
    origins = Origins(Graph(parse(graph, v=normal(9, 9), w=normal(2, 2, 1))))
    log = (
        ' <E> "product/MatMulAddFusion_2" generated: could not create op\n'
        ' <E> "conv_2_token_13" generated: Requires 0x2570000 bytes of TCM, which is greater '
        "than the TCM size of 0x800000!\n"
    )
    rejected = refusals.of_graph(origins, log, None)
    [cause] = rejected.causes
    assert rejected.get("place") == "Conv 'conv_2'" and cause.get("sequence")
    assert (cause.get("needed_mb"), cause.get("capacity_mb")) == (39.256064, 8.388608)


@needs_qnn
def test_token_ids_whose_cast_has_no_cost_do_not_withhold_the_estimate():
    graph = Graph(parse("g (int64[1, 512] ids) => (int64[1, 512] y) { y = Neg(ids) }"))
    times = dict.fromkeys(("estimate_us", "estimate_lo_us", "estimate_hi_us"), 1000)

    def estimate(**uncosted):
        counts = {"missing_ops": sum(uncosted.values())}
        profile = QnnProfile(estimates=times | counts, uncosted=Counter(uncosted))
        target = Target(backend="qnn", chip="sa8255")
        return estimates.complete(estimates.of_profile(profile, target, Path(), graph, Path()))

    assert estimate(idsCast=6).ms == 1
    assert estimate(idsCast=6, other=2).withheld.values == {"count": 2, "operators": "'other'"}
