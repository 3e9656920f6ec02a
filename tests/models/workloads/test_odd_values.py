"""A pin or a size that no tensor can hold is refused in words, and no other is changed."""

import pytest
from helpers import parse, plan_of, save
from onnx import numpy_helper

from npubench.cli import flags
from npubench.commands.inspect.facts import open_graph
from npubench.errors import CellError, InputError

HUGE = "9" * 20


@pytest.fixture
def model(tmp_path):
    graph = """g (float[N] x, int64[2] k, float f) => (float[N] y, int64[2] z) {
        y = Mul(x, f) z = Neg(k) }"""
    return save(tmp_path / "m.onnx", parse(graph))


def opened(model, dim="N=2", shape=None, pin=None):
    edits = flags.edits(shape and [shape], None, None, pin and [pin], None, None)
    dims = flags.pairs("--dim", None if shape else [dim])
    return open_graph(model, dims, edits, generated=False)[1]


@pytest.mark.parametrize(
    "pin", [f"k={HUGE}", f"k=1,-{HUGE}", f"k={-(2**63) - 1}", "f=1e999", "f=1" + "0" * 400]
)
def test_a_pin_beyond_its_type_is_refused(model, pin):
    with pytest.raises(InputError, match=r"can't hold|too large"):
        plan_of([{"model": model, "params": {"N": 2}, "pin": flags.pairs("--pin", [pin])}])


@pytest.mark.parametrize(
    ("pin", "values"),
    [(f"k=+{2**53 + 1},1e16", [2**53 + 1, 10**16]), (f"f={2**70}", 2.0**70)],
)
def test_a_large_pin_that_fits_keeps_its_value(model, pin, values):
    assert numpy_helper.to_array(opened(model, pin=pin).stored[pin[0]]).tolist() == values


@pytest.mark.parametrize(
    "given",
    [
        {"dim": f"N={HUGE}"},
        {"shape": f"x=0x{HUGE}"},
        {"shape": "x=" + "x".join("1" * 70), "pin": "x=1"},
        {"dim": f"N={2**50}", "pin": "x=1"},
    ],
)
def test_an_impossible_size_is_refused(model, given):
    with pytest.raises((InputError, CellError), match="smaller sizes"):
        opened(model, **given)


def test_a_generated_workloads_size_is_limited_in_inspect_too():
    with pytest.raises(InputError, match="smaller sizes"):
        open_graph("matmul", {"k": [HUGE]}, {}, generated=True)
