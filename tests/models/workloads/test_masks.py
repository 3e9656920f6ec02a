import numpy as np
import onnx
import pytest
import troubled_models as troubled
from helpers import normal, parse, rows_of

from npubench.models.graph.view import Graph
from npubench.models.workloads import masks, seeded

PADDED = np.array([[1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 0, 0]])


@pytest.mark.parametrize(("how", "shown", "hidden"), [("multiplied", 1, 0), ("added", 0, -1e4)])
def test_seeded_masks_come_whole_and_padded(how, shown, hidden):
    graph, rng = Graph(onnx.load(troubled.attention(how=how))), np.random.default_rng(0)
    assert seeded.draw(graph, rng)["attention_mask"].tolist() == [[shown] * 16]
    assert seeded.padded(graph, seeded.draw(graph, rng))["attention_mask"].tolist() == [
        [shown] * 12 + [hidden] * 4
    ]


def test_a_mask_that_is_true_at_the_padding_is_drawn_that_way():
    graph = "g (float[1, 4] x, bool[1, 4] mask) => (float[1, 4] y) { y = Where(mask, low, x) }"
    graph = Graph(parse(graph, low=np.float32(-1e9)))
    feed = seeded.padded(graph, seeded.draw(graph, np.random.default_rng(0)))
    assert feed["mask"].tolist() == [[False, False, False, True]]


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        ("y = Relu(x)", (2, 6, 6), PADDED[:, :, None]),
        ("y = Transpose<perm = [1, 0, 2]>(x)", (6, 2, 6), PADDED.T[:, :, None]),
        ("p = MatMul(x, one) y = Squeeze(p, last)", (2, 6), PADDED),
        # As many features as tokens.
        ("p = ReduceMean<keepdims = 0>(x, middle) y = Tanh(p)", (2, 6), True),
    ],
)
def test_padded_positions_are_found_along_the_tokens_axis(body, shape, expected):
    text = f"g (float[2, 6, 6] x, int64[2, 6] attn_mask) => (float{list(shape)} y) {{ {body} }}"
    graph = Graph(parse(text, one=normal(6, 1), last=np.array([2]), middle=np.array([1])))
    (real,) = masks.real_positions(graph, {"attn_mask": PADDED}, [np.zeros(shape)])
    np.testing.assert_array_equal(real, np.array(expected, bool), strict=True)


def test_an_images_mask_hides_no_output():
    graph = Graph(parse("g (float[1, 1, 2, 6] mask) => (float[1, 1, 2, 6] y) { y = Relu(mask) }"))
    feed = {"mask": PADDED.reshape(1, 1, 2, 6)}
    assert masks.real_positions(graph, feed, [np.zeros((1, 1, 2, 6))]) == [True]


@pytest.mark.parametrize(
    ("body", "pads"),
    [
        ("p = MatMul(x, w) y = Where(mask, x, p)", False),
        ("z = Where(mask, x, low) p = MatMul(z, w) y = Softmax(p)", False),
        ("z = Where(mask, x, low) y = Softmax(z)", True),
    ],
)
def test_a_mask_that_marks_what_to_fill_in_is_no_padding(body, pads):
    text = f"g (float[2, 6] x, bool[2, 6] mask) => (float[2, 6] y) {{ {body} }}"
    graph = Graph(parse(text, w=normal(6, 6), low=np.float32(-30)))
    (real,) = masks.real_positions(graph, {"mask": PADDED > 0}, [np.zeros((2, 6))])
    assert real.all() != pads


def test_one_file_with_infinite_masks_serves_a_sweep_over_lengths():
    mask = np.where(np.arange(16) < [[5], [9]], 0, -np.inf)
    np.savez("real.npz", x=normal(2, 16, 32), attention_mask=mask, text=np.array(["a", "b"]))
    sweep = {"model": troubled.attention(how="added", tokens="n"), "inputs": "real.npz"}
    rows = rows_of(
        [sweep | {"params": {"n": [8, 16, 24]}}, sweep | {"params": {"n": 16}, "schemes": "a16w8"}]
    )
    assert [row.status for row in rows] == ["ok"] * 4
    assert "Padded positions were not compared" in rows[0].reason
    assert ["cut or padded" in (row.reason or "") for row in rows[:3]] == [True, False, True]
    assert rows[3].snr_db > 30
