"""The presets on a transformer as it is exported."""

import numpy as np
import pytest
from helpers import NPU, needs_qnn, parse, rows_of, save
from small_models import attention_layer

from npubench.models.graph import view
from npubench.models.graph.opsets import converted


@pytest.mark.parametrize(
    ("masking", "low"), [("m = Add(s, b)", -3.4e38), ("m = Where(shown, s, low)", -np.inf)]
)
def test_a_masks_constant_does_not_set_the_scale_of_the_scores(own_folder, masking, low):
    model = save(own_folder / "m.onnx", attention_layer(masking, low))
    (row,) = rows_of([{"model": model, "schemes": "a16w8"}])
    assert row.snr_db > 30


def test_padding_is_hidden_although_no_calibration_sample_has_any(own_folder):
    x, model = np.random.default_rng(0).normal(size=(1, 8, 32)), attention_layer()
    np.savez("full.npz", x=x, attention_mask=[[1] * 8])
    np.savez("padded.npz", x=x, attention_mask=[[1] * 3 + [0] * 5])
    data = {"inputs": "padded.npz", "calibration": "full.npz", "schemes": "a16w8"}
    (row,) = rows_of([{"model": save(own_folder / "m.onnx", model), **data}])
    assert row.snr_db > 20


@needs_qnn
def test_a_norm_stays_on_the_npu_beside_signed_weights(own_folder):
    schemes = ["u8_per_channel", "a16w8_per_channel", "a16w16"]
    model = save(own_folder / "m.onnx", attention_layer())
    rows = rows_of([{"model": model, "schemes": schemes}], [NPU])
    assert [(row.status, row.cpu_ops) for row in rows] == [("ok", 0)] * 3
    assert rows[0].snr_db < rows[1].snr_db < rows[2].snr_db


def test_the_opset_upgrade_leaves_a_softmax_over_the_last_axis_whole():
    # The converter can't tell the rank after a Reshape to a computed shape.
    graph = """g (float[2, 3, 4] x) => (float[2, 3, 4] y) {
        size = Shape(x) r = Reshape(x, size) y = Softmax<axis = %d>(r) }"""
    for axis, flattened in ((2, False), (1, True)):
        upgraded = converted(parse(graph % axis, opset=11), 21)
        assert view.opset(upgraded) == 21
        assert ("Flatten" in [node.op_type for node in upgraded.graph.node]) == flattened


def test_the_opset_upgrade_passes_over_an_operator_that_the_runtime_added():
    graph = "g (float[4] x, float[4] w) => (float[4] y) { y = SimplifiedLayerNormalization(x, w) }"
    upgraded = converted(parse(graph, opset=14), 21)
    assert [(one.domain, one.version) for one in upgraded.opset_import] == [("", 21)]
    assert upgraded.graph.node[0].domain == ""
