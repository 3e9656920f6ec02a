import numpy as np
import pytest
from helpers import needs_qnn, normal

from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import assigned
from npubench.models import runtime
from npubench.specs import Target
from npubench.worker.accuracy.snr import snr_db

ANGLES = np.outer(np.arange(32), np.arange(64)) * 2 * np.pi / 64
COS, SIN = (np.float32(part(ANGLES) * np.hanning(64))[:, None] for part in (np.cos, np.sin))
MEL = np.float32(1 - abs(np.arange(32) - np.arange(2, 30, 4)[:, None]) / 4).clip(0) / 20
WEIGHTS = {"cos": COS, "sin": SIN, "both": np.concatenate([COS, SIN]), "gain": normal(256)}
BANKS = {"mel": MEL, "mel_t": MEL.T, "mel_1d": MEL[..., None]}
NUMBERS = {"two": 2.0, "root": -0.5, "third": 0.3, "floor": 1e-10, "ln10": 2.302585, "huge": 1e6}
POWER = """re = Conv<strides = [32]>(x, cos) im = Conv<strides = [32]>(x, sin)
    a = Pow(re, two) b = Mul(im, im) p = Add(a, b)"""
MEAN_SQUARE = "q = Pow(x, two) v = ReduceMean(q, last)"
FORMS = {
    "log power": f"{POWER} s = Max(p, floor) y = Log(s)",
    "log10 mel": f"{POWER} m = MatMul(mel, p) s = Clip(m, floor) l = Log(s) y = Div(l, ln10)",
    "mel last": f"""{POWER} t = Transpose<perm = [0, 2, 1]>(p) m = MatMul(t, mel_t)
        s = Add(m, floor) y = Log(s)""",
    "strided mel": f"{POWER} m = Conv<strides = [2]>(p, mel_1d) s = Add(m, floor) y = Log(s)",
    "magnitude": f"{POWER} r = Sqrt(p) m = MatMul(mel, r) s = Max(m, floor) y = Log(s)",
    "pooled": f"{POWER} m = AveragePool<kernel_shape = [2]>(p) s = Add(m, floor) y = Pow(s, third)",
    "split": """z = Conv<strides = [32]>(x, both) re, im = Split<axis = 1, num_outputs = 2>(z)
        a = Mul(re, re) b = Mul(im, im) p = Add(a, b) e = ReduceSum<keepdims = 0>(p, second)
        s = Add(e, floor) y = Log(s)""",
    "variance": f"""{MEAN_SQUARE} m = ReduceMean(x, last) mm = Mul(m, m) d = Sub(v, mm)
        r = Sqrt(d) y = Div(x, r)""",
    "rms norm": f"{MEAN_SQUARE} e = Add(v, floor) i = Pow(e, root) y = Mul(x, i)",
    "l2 norm": "n = ReduceL2(x, last) c = Clip(n, floor) y = Div(x, c)",
    "fused norm": "k = Mul(x, huge) r = Relu(k) s = Add(r, k) y = LayerNormalization(s, gain)",
}


def tone(level):
    return np.float32(
        np.linspace(0.1, 1, 256) * level * (np.sin(np.arange(256) * 0.3) + normal(1, 1, 256) / 30)
    )


def rescaled(rewritten, body, level):
    graph = f"g (float[1, 1, 256] x) => (float[] y) {{ {body} }}"
    constants = WEIGHTS | BANKS | NUMBERS | {"last": [-1], "second": [1]}
    return rewritten("rescale_values", graph, x=tone(level), **constants)


def scores(case, session, *sounds):
    original = runtime.open_literal(case.source)
    answers = ([runtime.run_once(s, {"x": x})[0] for s in (session, original)] for x in sounds)
    return [snr_db(*pair) for pair in answers]


@pytest.mark.parametrize("form", FORMS)
def test_the_answer_is_kept_at_levels_that_the_samples_did_not_have(rewritten, form):
    case = rescaled(rewritten, FORMS[form], 8000)
    assert case.done.idle == []
    assert min(scores(case, runtime.open_literal(case.done.path), *map(tone, (1e6, 1, 1e-3)))) > 80


@needs_qnn
@pytest.mark.parametrize(
    ("form", "level"),
    [
        ("log power", 8000),
        ("log10 mel", 0.001),
        *(pytest.param(form, 7000, marks=pytest.mark.slow) for form in FORMS),
    ],
)
def test_the_npu_is_right_on_louder_and_quieter_sound_and_on_silence(rewritten, form, level):
    case = rescaled(rewritten, FORMS[form], level)
    session = qnn.open_session(Target(backend="qnn", chip="x_elite"), case.done.path, {})
    assert assigned(session, on_cpu=True) == []
    sounds = tone(4 * level), tone(level / 30), np.float32(tone(level) * (np.arange(256) < 128))
    assert min(scores(case, session, *sounds)) > 30


@pytest.mark.parametrize(
    "body",
    [
        "q = Mul(x, x) s = Add(q, two) y = Log(s)",
        "m = Greater(x, two) s = Where(m, mask, x) t = Add(s, x) y = Softmax(t)",
    ],
    ids=["in range", "masked"],
)
@pytest.mark.parametrize("mask", [-1e4, -1e9])
def test_what_fits_and_what_is_masked_is_left(rewritten, body, mask):
    graph = f"g (float[8, 32] x) => (float[] y) {{ {body} }}"
    assert rewritten("rescale_values", graph, two=2.0, mask=mask).done.idle
