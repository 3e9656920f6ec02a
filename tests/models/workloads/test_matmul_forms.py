import itertools

import numpy as np
import pytest
from helpers import TINY, rows_of

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec
from npubench.store.records import Port
from npubench.worker import tensors

SIZES = {"batch": 3, "m": 45, "n": 21, "k": 16}
FORMS = WORKLOADS["matmul"].forms
VALID = [
    point
    for point in itertools.product(FORMS["form"], FORMS["weights"], (1, 32))
    if point[:2] != ("conv", "live")
]


@pytest.mark.parametrize(("form", "weights", "pad"), VALID)
def test_every_form_computes_the_same_product_and_gets_no_credit_for_padding(
    form, weights, pad, tmp_path
):
    rng = np.random.default_rng(5)
    a, b = (rng.random(shape).astype(np.float32) * 0.2 for shape in ((3, 45, 16), (3, 16, 21)))
    params = SIZES | {"form": form, "weights": weights, "pad": pad}
    draft = load_draft(WorkloadSpec(name="matmul", params=params, seed=5))
    draft.write_weights(tmp_path)
    files.write_model(draft.model, tmp_path / "m.onnx")
    feed = draft.exact.draw()
    assert list(feed) == [value.name for value in draft.model.graph.input]
    outputs = runtime.run_once(runtime.open_literal(tmp_path / "m.onnx"), feed)
    ports = [Port(name="y", dtype="float32")] * len(outputs)
    for (answer,) in (tensors.decode(ports, draft.exact.crop, outputs), draft.exact.answer(feed)):
        np.testing.assert_allclose(answer, a @ b, rtol=1e-5)
    assert draft.exact.macs == 3 * 45 * 21 * 16
    assert len(draft.demands) == (form != "batched") + (weights == "constant") + (pad > 1)


def test_a_forms_demands_stand_beside_its_figures():
    params = {"m": 30, "pad": 32, "form": "conv", "weights": ["constant", "live"]}
    sweep = TINY | {"params": TINY["params"] | params, "schemes": "u8_io"}
    constant, live = rows_of([sweep])
    assert constant.demands.split("; ") == [
        "8-bit buffers",
        "B fixed when the model is built",
        "buffers padded to 32 rows and 32 columns",
        "a buffer for each head",
    ]
    assert (constant.status, constant.macs) == ("ok", 2 * 30 * 32 * 64)
    assert (live.status, live.reason) == ("unsupported", "The conv form needs `weights: constant`.")


def test_seven_bit_operands_do_not_saturate_even_uncured():
    uncured = {"backend": "cpu", "options": {"session.x64quantprecision": 0}}
    params = TINY["params"] | {"weights": ["live", "constant"]}
    for row in rows_of([TINY | {"params": params, "schemes": "u8s7_io"}], [uncured]):
        assert row.precision == "int8"
        assert row.snr_db == pytest.approx(row.scheme_snr_db, abs=0.1)
        assert row.snr_db > 30
