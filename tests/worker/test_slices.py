import numpy as np
import pytest

from npubench.store.records import Output
from npubench.worker.accuracy.meter import ErrorMeter


def rounded(values, bits=8):
    low, high = min(values.min(), 0), max(values.max(), 0)
    step = (high - low) / (2**bits - 1)
    return np.rint(values / step) * step


def judged(actual, expected, layout=()):
    meter = ErrorMeter([Output(name="y", layout=layout)])
    meter.add([actual.astype(np.float32)], [expected.astype(np.float32)], [np.array(True)])
    return meter.result()


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


def softmax(values):
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def head(rng, classes=20, anchors=256, prior=-2):
    boxes = 640 * sigmoid(rng.normal(0, 1.5, (1, 4, anchors)))
    return np.concatenate([boxes, sigmoid(rng.normal(prior, 1.5, (1, classes, anchors)))], axis=1)


def masked(rng, shape, where, value=-1e4):
    logits = rng.normal(0, 2, shape)
    logits[where] = value
    return logits


COLLAPSES = {
    "channels first": (head, "indices 4 to 23 of axis 1"),
    "channels last": (lambda rng: head(rng).transpose(0, 2, 1), "indices 4 to 23 of axis 2"),
    "one class": (lambda rng: head(rng, classes=1), "index 4 of axis 1"),
    "nothing detected": (lambda rng: head(rng, 80, 8400, prior=-9), "indices 4 to 83 of axis 1"),
    "flattened": (lambda rng: head(rng).reshape(1, -1), "indices 1024 to 6143 of axis 1"),
    "one box": (lambda rng: np.array([[320, 200, 90, 600, 0.9, 0.3, 0.1, 0.6]]), "indices 4 to 7"),
    "a masked column": (lambda rng: masked(rng, (8, 50), np.s_[:, 7]), "all but index 7 of axis 1"),
    "one masked logit": (lambda rng: masked(rng, (1, 1000), np.s_[:, 0]), "indices 1 to 999"),
    "few logits": (lambda rng: masked(rng, (1, 4), np.s_[:, 3]), "indices 0 to 2"),
    "most masked": (lambda rng: masked(rng, (1, 5000), np.s_[:, 20:]), "indices 0 to 19"),
    "a causal mask": (lambda rng: masked(rng, (32, 32), np.triu_indices(32, 1)), ""),
    "a large first row": (
        lambda rng: rng.normal(0, 1, (1, 16, 64)) * np.r_[3000, np.ones(15)][:, None],
        "indices 1 to 15 of axis 1",
    ),
    "small signed values": (
        lambda rng: rng.normal(0, 1, (64, 8)) * np.r_[np.ones(4), np.full(4, 1e-3)] / 4,
        "indices 4 to 7 of axis 1",
    ),
    "a score beside a class's number": (
        lambda rng: rng.random((1, 300, 6)) * [640, 640, 640, 640, 1, 12],
        "index 4 of axis 2",
    ),
    "scales that fall by degrees": (
        lambda rng: rng.normal(0, 1, (200, 16)) * np.logspace(3, -2, 16),
        "to 15 of axis 1",
    ),
}


@pytest.mark.parametrize("case", COLLAPSES)
def test_a_collapse_in_part_of_an_output_is_found_and_named(case):
    make, where = COLLAPSES[case]
    expected = make(np.random.default_rng(0))
    accuracy = judged(rounded(expected), expected)
    assert accuracy.snr_db > 20
    assert accuracy.least_snr_db < 3
    assert where in accuracy.worst_slice[1].where
    assert judged(expected.astype(np.float16), expected).least_snr_db > 25


def test_channels_that_a_reshape_interleaved_are_found_in_their_own_layout():
    expected = head(np.random.default_rng(0)).transpose(0, 2, 1)
    accuracy = judged(rounded(expected).reshape(1, -1), expected.reshape(1, -1), expected.shape)
    assert accuracy.worst_slice[1].where == "indices 4 to 23 of axis 2, as 1x256x24"


@pytest.mark.parametrize(
    ("shape", "lost", "where"),
    [
        ((1, 64, 8, 8), np.s_[:, 5], "index 5 of axis 1"),
        ((1, 40, 96), np.s_[:, 38:], "indices 38 to 39 of axis 1"),
        ((1, 4000), np.s_[:, 800:880], "indices 800 to 879 of axis 1"),
    ],
)
def test_a_few_lost_channels_among_good_ones_are_found(shape, lost, where):
    expected = np.random.default_rng(0).normal(0, 1, shape)
    actual = rounded(expected)
    actual[lost] = 0
    accuracy = judged(actual, expected)
    assert accuracy.snr_db > 10 > accuracy.least_snr_db
    assert accuracy.worst_slice[1].where == where


def heat_maps(rng):
    y, x = np.mgrid[:64, :48]
    spots = [np.hypot(y - rng.integers(64), x - rng.integers(48)) for _ in range(17)]
    return np.exp(-np.square(spots) / 8)[None] + rng.normal(0, 0.001, (1, 17, 64, 48))


def speech(rng):
    loudness = np.convolve(np.repeat(rng.random(16) < 0.5, 500), np.hanning(300), "same")
    return rng.normal(0, 1, (1, 8000)) * (loudness / 150 + 0.002)


def gelu(values):
    return values * sigmoid(1.702 * values)


FINE = {
    "logits": lambda rng: rng.normal(0, 3, (1, 1000)),
    "few logits": lambda rng: rng.normal(0, 3, (1, rng.integers(2, 11))),
    "a batch of logits": lambda rng: rng.normal(0, 3, (1, 100)) + rng.normal(0, 0.01, (8, 100)),
    "a sure softmax": lambda rng: softmax(rng.normal(0, 6, (1, 1000))),
    "a batch of softmaxes": lambda rng: softmax(rng.normal(0, 4, (16, 100))),
    "a log-softmax": lambda rng: np.log(softmax(rng.normal(0, 1, (8, 10)) + 12 * np.eye(10)[3])),
    "rare labels": lambda rng: sigmoid(rng.normal(-7, 3, (4, 500))),
    "dead channels": lambda rng: np.maximum(
        rng.normal(0, 1, (1, 64, 14, 14)) + rng.normal(-1, 1.5, (64, 1, 1)), 0
    ),
    "decayed channels": lambda rng: rng.random((8, 64)) * np.where(rng.random(64) < 0.2, 1e-8, 5),
    "pooled features": lambda rng: rng.gamma(0.3, 1, (1, 2048)),
    "gelu": lambda rng: gelu(rng.normal(0, 5, (1, 16, 256))),
    "leaky relu": lambda rng: np.maximum(v := rng.normal(0, 1, (1, 16, 12, 12)), v / 100),
    "heat maps": heat_maps,
    "speech with pauses": speech,
}


@pytest.mark.parametrize("case", FINE)
def test_a_good_8_bit_answer_passes_whatever_its_tails(case):
    for seed in range(25):
        expected = FINE[case](np.random.default_rng(seed))
        accuracy = judged(rounded(expected), expected)
        assert accuracy.least_snr_db > 10, (seed, accuracy.worst_slice)


def test_a_detector_in_16_bits_passes_although_its_absent_classes_round_to_zero():
    expected = head(np.random.default_rng(0), 80, 2100, prior=-12)
    expected[0, 6, :10] = 0.9
    assert judged(rounded(expected, 16), expected).least_snr_db > 10
    assert judged(rounded(expected, 8), expected).least_snr_db < 1
