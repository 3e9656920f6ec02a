"""The workload `operator`: its table of cases, and the graphs and samples made from it."""

import numpy as np
import onnx
import pytest
from helpers import plan_of

from npubench.errors import CellError, InputError
from npubench.models import runtime
from npubench.models.graph.view import Graph, opset
from npubench.models.workloads.load import load_draft
from npubench.models.workloads.operators import changes, table
from npubench.planning.operators import Operators
from npubench.specs import WorkloadSpec


def draft_of(op, case="plain"):
    return load_draft(WorkloadSpec(name="operator", params={"op": op, "case": case}))


def answers(draft, folder):
    draft.write_weights(folder)
    onnx.save(draft.model, folder / "m.onnx")
    session = runtime.open_literal(folder / "m.onnx")
    return [runtime.run_once(session, sample)[0] for sample in draft.samples]


def test_all_is_every_standard_operator_once_and_the_table_misspells_none():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    names = [workload.spec.params["op"] for workload in Operators().workloads({"op": "all"})]
    assert len(names) == len(set(names))
    assert {name for name in names if not name.startswith("com.microsoft.")} == standard
    assert table.listed().keys() <= set(names)
    assert set(table.CHANGES) == {*changes.OF_VALUES, "all_live", "one_live"}


@pytest.mark.parametrize(
    ("op", "case", "live"),
    [
        ("Add", "plain", ["x", "y"]),
        ("Add", "one_live", ["x"]),
        ("Reshape", "plain", ["data"]),
        ("Clip", "all_live", ["x", "min", "max"]),
        ("Conv", "depthwise", ["x"]),
    ],
)
def test_operands_are_live_and_weights_and_shapes_are_constants(op, case, live):
    assert Graph(draft_of(op, case).model).inputs == live


def test_changes_give_the_data_its_type_and_values_and_leave_the_indices():
    gather = draft_of("Gather", "all_live+int64_large").samples[0]
    assert gather["data"].dtype == np.int64
    assert gather["data"].min() > 2048 > gather["indices"].max()
    x = draft_of("Pow", "minus_zero").samples[0]["x"]
    assert set(np.signbit(x[x == 0])) == {True, False}


def test_an_output_of_one_number_varies_over_the_samples(tmp_path):
    sums = answers(draft_of("ReduceSum", "test_reduce_sum_default_axes_keepdims_example"), tmp_path)
    assert sums[0].item() == 78
    assert len({own.item() for own in sums}) == len(sums) > 2


def test_a_case_gets_the_newest_opset_that_the_cpu_runs_it_in():
    assert opset(draft_of("Gemm").model) >= 13
    with pytest.raises(CellError) as raised:
        draft_of("ImageDecoder")
    assert raised.value.finding.kind == "scope.cpu"


def test_a_size_that_the_data_decides_is_left_open():
    (output,) = draft_of("NonZero").model.graph.output
    assert not output.type.tensor_type.shape.dim[1].HasField("dim_value")


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({}, "name the operator"),
        ({"op": "Sofmax"}, "Did you mean 'Softmax'"),
        ({"op": "Add", "case": "int64_larg"}, "Did you mean 'int64_large'"),
        ({"op": "Add", "case": "test_add+hug"}, "Did you mean 'huge'"),
    ],
)
def test_a_mistake_is_refused_with_the_nearest_name(params, words):
    with pytest.raises(InputError, match=words):
        plan_of([{"workload": "operator", "params": params}])


@pytest.mark.slow
def test_the_cpu_runs_every_case_of_an_operator_whose_plain_case_it_runs():
    """So no entry in the table is misspelt. The two left out take a second each to collect."""
    for operator in table.listed().values():
        if operator.out_of_scope or operator.name in ("LpPool", "MaxPool"):
            continue
        for case in operator.case_names:
            assert draft_of(operator.name, case).samples
