"""A finding's remedy is a change that a program can make to the study."""

import ast
import json

import pytest
import troubled_models as troubled
from helpers import NPU, ROOT, needs_qnn, plan_of, run_plan

from npubench.models.rewrites.catalog import REWRITES
from npubench.models.schemes.catalog import SCHEMES

pytestmark = needs_qnn


def named_in_source():
    for path in (ROOT / "src/npubench").rglob("*.py"):
        for call in (n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.Call)):
            texts = [node.value for node in call.args if isinstance(node, ast.Constant)]
            if ast.unparse(call.func) == "schemes":
                yield from (("schemes", name) for name in texts)
            elif ast.unparse(call.func) == "Remedy" and len(texts) == 2:
                yield tuple(texts)


def test_every_remedy_names_a_scheme_or_a_rewrite():
    named = set(named_in_source())
    assert {("rewrites", "clamp_masks"), ("schemes", "a16w8")} <= named
    assert all(name in {"schemes": SCHEMES, "rewrites": REWRITES}[key] for key, name in named)


@pytest.mark.parametrize(
    ("model", "scheme", "status", "keys"),
    [
        (troubled.rank_6, "as_is", "fallback", ["rewrites"]),
        (troubled.detector, "u8", "inaccurate", ["outputs", "rewrites", "schemes"]),
    ],
)
def test_each_remedy_in_the_table_cures_its_row(model, scheme, status, keys):
    sweep = {"model": model(), "schemes": scheme}
    finding = run_plan(plan_of([sweep], [NPU])).findings.iloc[0]
    remedies = json.loads(finding.remedies)
    assert (finding.status, [key for remedy in remedies for key in remedy]) == (status, keys)
    cured = run_plan(plan_of([sweep | remedy for remedy in remedies], [NPU]))
    assert list(cured.summary["status"]) == ["ok"] * len(keys)
