from pathlib import Path

import numpy as np
import pytest
from helpers import NPU, command, needs_qnn, normal, parse, save

from npubench.errors import CellError
from npubench.finding import Finding
from npubench.models.graph import tidy
from npubench.models.graph.view import Graph
from npubench.specs import Rules
from npubench.store.records import Check, Operator
from npubench.worker import replaceable

REFUSAL = Finding("compiler_says")


def stored(body, opset=21, **weights):
    model = parse(f"g (float[8, 8] x, float low) => (y) {{ {body} }}", opset, **weights)
    tidy.name_nodes(model)
    return Graph(model), Path(save(Path("m.onnx"), model))


def remedies(model, *fallen):
    operators = tuple(
        Operator(name=name, op_type=op_type, on_cpu=True, refusal=REFUSAL, root="".join(root))
        for name, op_type, *root in fallen
    )
    check = replaceable.with_remedies(Check(operators=operators), *model, Rules())
    return [[remedy.value for remedy in op.refusal.remedies] for op in check.operators]


def test_only_the_node_that_would_change_gets_the_remedy():
    body = "[live] a = Clip(x, low) [fixed] b = Clip(a, zero) [det] y = Det(b)"
    fallen = ("live_token_3", "Clip"), ("fixed", "Clip"), ("det", "Det"), ("added", "Transpose")
    assert remedies(stored(body, zero=np.float32(0)), *fallen) == [["replace_ops"], [], [], []]


def test_what_follows_from_a_cause_gets_the_remedy_of_that_cause():
    model = stored("[cut] a = Compress<axis = 0>(x, kept) [after] y = Relu(a)", kept=[True, False])
    assert remedies(model, ("after", "Relu", "Compress 'cut'")) == [["replace_ops"]]


def test_an_operator_that_a_newer_opset_renames_needs_only_simplify():
    model = stored("[old] y = Scatter(x, at, new)", 10, at=[[1]], new=normal(1, 1))
    assert remedies(model, ("old", "Scatter")) == [["simplify"]]


@pytest.mark.parametrize(("place", "count"), [("Erf 'e'", 1), ("Det 'd'", 0), (None, 0)])
def test_a_rejection_gets_the_remedy_for_its_place(place, count):
    model = stored("[e] a = Erf(x) [d] y = Det(a)")
    with pytest.raises(CellError) as caught, replaceable.naming_remedies(*model, Rules()):
        raise CellError("unsupported", "", finding=Finding.of("rejected", REFUSAL, place=place))
    assert len(caught.value.finding.causes[0].remedies) == count


@needs_qnn
@pytest.mark.parametrize(("body", "is_named"), [("y = Clip(x, low)", True), ("y = Det(x)", False)])
def test_inspect_names_the_rewrite_only_where_it_applies(body, is_named):
    done = command("inspect", stored(body)[1], "--device", NPU["backend"])
    assert "CPU operators = 1" in done.stdout
    assert ("replace_ops" in done.stdout) == is_named
