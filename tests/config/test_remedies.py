"""A finding's remedy is a change that a program can make to the study."""

import ast
import json

import pytest
import troubled_models as troubled
from helpers import CPU, NPU, ROOT, TINY, needs_qnn, normal, plan_document, run_plan

from npubench.config.document import from_values
from npubench.config.remedies import applied
from npubench.finding import Remedy
from npubench.models.rewrites.catalog import REWRITES
from npubench.models.schemes.catalog import SCHEMES

pytestmark = needs_qnn


def planned(study):
    return plan_document(from_values(study))


def named_in_source():
    for path in (ROOT / "src/npubench").rglob("*.py"):
        for call in (n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Call)):
            texts = [node.value for node in call.args if isinstance(node, ast.Constant)]
            if ast.unparse(call.func) == "schemes":
                yield from (("schemes", name) for name in texts)
            elif ast.unparse(call.func) == "Remedy" and len(texts) == 2:
                yield tuple(texts)


def test_every_remedy_gives_a_valid_study_with_that_change():
    named = set(named_in_source())
    assert all(name in {"schemes": SCHEMES, "rewrites": REWRITES}[key] for key, name in named)
    sweep = {"model": troubled.detector(), "rewrites": ["none", "conv_2d_wide"]}
    study = {"sweeps": [TINY, sweep], "devices": [CPU, NPU]}

    def cells_after(key, value, sweep=1):
        plan = planned(applied(Remedy(key, value), study, sweep, "npu"))
        return [plan.cells[position].cell for position in plan.by_sweep[sweep]]

    for key, name in sorted(named):
        cells = cells_after(key, name)
        assert all(name in (cell.scheme, *cell.workload.rewrites) for cell in cells)
        assert "conv_2d_wide" in cells[-1].workload.rewrites
    assert cells_after("outputs", ("boxes", "scores"))[0].workload.outputs == ("boxes", "scores")
    assert cells_after("params", {"pad": "32"}, sweep=0)[0].workload.params["pad"] == 32
    option = "htp_graph_finalization_optimization_mode"
    cells = cells_after("options", {option: "3"})
    set_on = {cell.device.family: cell.device.target.options.get(option) for cell in cells}
    assert set_on == {"cpu": None, "npu": "3"}
    limit = Remedy("accuracy", {"min_exact_agreement": 0.97})
    assert planned(applied(limit, study, 0, "npu")).settings.gate.min_exact_agreement == 0.97


def rank_6():
    graph = """g (float[8, 64] x) => (float[8, 64] y) {
        p = MatMul(x, w) r = Reshape(p, six) t = Transpose<perm = [0, 2, 4, 3, 5, 1]>(r)
        m = Mul(t, gain) y = Reshape(m, two) }"""
    shapes = {"six": troubled.ints(1, 8, 2, 4, 2, 4), "two": troubled.ints(8, 64)}
    return troubled.saved("rank", graph, w=normal(64, 64), gain=normal(4, 4, 8), **shapes)


@pytest.mark.parametrize(
    ("model", "scheme", "status", "keys"),
    [
        (rank_6, "as_is", "fallback", ["rewrites"]),
        (troubled.detector, "u8", "inaccurate", ["outputs", "rewrites", "schemes"]),
    ],
)
def test_each_remedy_in_the_table_cures_its_row(model, scheme, status, keys):
    study = {"sweeps": [{"model": model(), "schemes": scheme}], "devices": [NPU]}
    finding = run_plan(planned(study)).findings.iloc[0]
    remedies = [Remedy(*change.popitem()) for change in json.loads(finding.remedies)]
    assert (finding.status, [remedy.key for remedy in remedies]) == (status, keys)
    for remedy in remedies:
        cured = run_plan(planned(applied(remedy, study, 0, "npu")))
        assert list(cured.summary["status"]) == ["ok"]
