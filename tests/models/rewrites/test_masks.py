import numpy as np
import pytest
from onnx import numpy_helper

PADDED = np.array([[1, 1, 1, 1, 0, 0]])
TIMES = "f = Cast<to = 1>(attention_mask) p = Sub(one, f) b = Mul(p, low) m = Add(s, b)"
CHOSEN = "k = Cast<to = 9>(attention_mask) m = Where(k, s, low)"
ADDED = "k = Cast<to = 9>(attention_mask) b = Where(k, zero, low) m = Add(s, b)"


def attention(rewritten, masking, low):
    graph = f"""g (float[1, 6, 4] x, int64[1, 6] attention_mask) => (float[1, 6, 4] y) {{
        t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t) {masking}
        w = Softmax(m) y = MatMul(w, x) }}"""
    return rewritten("clamp_masks", graph, attention_mask=PADDED, one=1.0, zero=0.0, low=low)


@pytest.mark.parametrize(
    ("masking", "low"),
    [
        (TIMES, -3.4e38),
        (TIMES, -1e4),
        (CHOSEN, -3.4e38),
        (CHOSEN, -np.inf),
        (ADDED, -np.inf),
        ("m = Add(s, low)", np.triu(np.full((6, 6), -np.inf, np.float32), 1)),
    ],
)
def test_a_mask_of_any_spelling_gets_a_small_constant(rewritten, masking, low):
    case = attention(rewritten, masking, low)
    case.assert_same()
    assert -100 < min(numpy_helper.to_array(one).min() for one in case.graph.stored.values()) < -10


def test_a_small_constant_is_left(rewritten):
    assert attention(rewritten, TIMES, -30.0).done.idle
