from pathlib import Path

import numpy as np
import pytest
from helpers import normal, parse

from npubench.errors import CellError
from npubench.models.graph.shapes import Tensor
from npubench.models.graph.view import Graph
from npubench.models.workloads import seeded
from npubench.models.workloads.arrays import Wanted, read_samples
from npubench.models.workloads.masks import Mask

IMAGE = {"image": Tensor("float32", 32, (1, 3, 4, 5))}
TOKENS = dict.fromkeys(("ids", "mask"), Tensor("int64", 64, (1, 8)))


def read_feeds(files, tensors):
    wanted = {name: Wanted(tensor) for name, tensor in tensors.items()}
    return [sample.feed for sample in read_samples(files, wanted)]


def test_seeded_integers_are_valid_for_their_use():
    graph = """g (int64[500] ids, int64[500] kinds, int64[500] attention_mask, int32[500] count)
        => (float[500, 2] a, float[500, 2] b) {
        same = Identity(ids) a = Gather(words, same) b = Gather(types, kinds) }"""
    model = parse(graph, words=normal(50, 2), types=normal(2, 2))
    feed = seeded.draw(Graph(model), np.random.default_rng(0))
    assert set(feed["ids"]) == set(range(50))
    assert set(feed["kinds"]) == {0, 1}
    assert set(feed["attention_mask"]) == {1}
    assert feed["count"].dtype == np.int32
    assert feed["count"].min() > 0


@pytest.mark.parametrize(
    ("shape", "samples"),
    [((1, 3, 4, 5), 1), ((3, 4, 5), 1), ((6, 3, 4, 5), 6), ((2, 1, 3, 4, 5), 2)],
)
def test_an_array_holds_one_sample_or_a_stack(shape, samples, tmp_path):
    values = np.asfortranarray(normal(*shape).astype(">f8"))
    np.save(tmp_path / "x.npy", values)
    feeds = list(read_feeds((tmp_path / "x.npy",), IMAGE))
    assert len(feeds) == samples
    assert feeds[-1]["image"].dtype == np.float32
    np.testing.assert_array_equal(feeds[-1]["image"], values.reshape(-1, 1, 3, 4, 5)[-1])


@pytest.mark.parametrize(
    ("inputs", "arrays", "message"),
    [
        (IMAGE, {"image": normal(1, 4, 5, 3)}, "is 1x4x5x3, but the model takes 1x3x4x5"),
        (IMAGE, {"image": normal(6, 4, 5)}, "is 6x4x5"),
        (IMAGE, {"image": np.full((3, 4, 5), np.nan)}, "not finite"),
        (IMAGE, {"image": np.full((3, 4, 5), 1e39)}, "float32 can't represent: they run from 1e"),
        (IMAGE, {"image": np.array([{}])}, "plain arrays"),
        (TOKENS, {"idz": np.ones(8), "mask": np.ones(8)}, "Did you mean 'ids'"),
        (TOKENS, {"ids": np.full(8, 0.5), "mask": np.ones(8)}, "int64 can't represent"),
        (TOKENS, {"ids": np.ones((2, 8)), "mask": np.ones((3, 8))}, "unequal numbers"),
    ],
)
def test_arrays_that_do_not_fit_are_explained(inputs, arrays, message, tmp_path):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(CellError, match=message):
        list(read_feeds((tmp_path / "x.npz",), inputs))


@pytest.mark.parametrize(
    ("mask", "length", "expected"),
    [
        ([1, 1, 1, 0], 2, [1, 2]),
        ([1, 1, 1, 0], 6, [1, 2, 3, 0, 0, 0]),
        ([0, 1, 1, 1], 2, [2, 3]),
        ([0, 1, 1, 1], 5, [0, 0, 1, 2, 3]),
    ],
)
def test_samples_are_cut_or_padded_where_their_padding_is(mask, length, expected):
    ids, tensor = np.cumsum(mask) * mask, Tensor("int64", 64, (2, length))
    np.savez("x.npz", ids=np.tile(ids, (5, 1)), mask=np.tile(mask, (5, 1)), label=np.arange(5))
    wanted = {"ids": Wanted(tensor, {0, 1}), "mask": Wanted(tensor, {0, 1}, Mask(1, 0))}
    _, last = read_samples((Path("x.npz"),), wanted)
    assert last.feed["ids"].tolist() == [expected] * 2
    assert last.feed["mask"].tolist() == [[int(token > 0) for token in expected]] * 2
    assert last.labels["label"].tolist() == [2, 3]
