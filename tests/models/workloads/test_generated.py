import numpy as np
import pytest

from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.statistics import statistics
from npubench.models.graph.view import Graph
from npubench.models.workloads import seeded
from npubench.models.workloads.catalog import NETWORKS, WORKLOADS
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec

# Parameters and MACs, counted from the files in benchmark/models of OAID/Tengine at c73708c.
TENGINE = {
    "squeezenet_v1_1": (1_235_496, 387_747_520),
    "mobilenet_v1": (4_221_032, 568_740_352),
    "mobilenet_v2": (3_488_872, 429_111_936),
    "mobilenet_v3": (5_469_610, 216_589_760),
    "shufflenet_v2": (2_270_514, 144_907_992),
    "resnet18": (11_688_872, 1_826_918_400),
    "resnet50": (25_530_472, 3_857_973_248),
    "googlenet": (6_998_552, 1_582_671_872),
    "inception_v3": (23_817_352, 5_713_216_096),
    "vgg16": (138_357_544, 15_470_264_320),
    "mobilenet_ssd": (5_783_417, 1_148_479_168),
    "retinaface": (423_264, 184_738_560),
    "yolov3_tiny": (8_849_182, 2_782_480_896),
    "mobilefacenet": (993_858, 220_965_376),
}


def draft_of(name, **params):
    return load_draft(WorkloadSpec(name=name, params=WORKLOADS[name].complete(params)))


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_has_tengines_size_and_live_activations(name, tmp_path):
    draft = draft_of(name)
    graph = Graph(draft.model)
    facts = statistics(graph)
    assert facts["parameters"] == pytest.approx(TENGINE[name][0], rel=0.001)
    assert facts["macs"] == TENGINE[name][1]

    for node in (node for node in graph.operators if node.output[0] not in graph.outputs):
        draft.model.graph.output.add(name=node.output[0])
    draft.write_weights(tmp_path)
    files.write_model(draft.model, tmp_path / "m.onnx")
    session = runtime.open_literal(tmp_path / "m.onnx")
    spreads = [
        t.std() for t in runtime.run_once(session, seeded.draw(graph, np.random.default_rng(0)))
    ]
    assert 0.01 < min(spreads) <= max(spreads) < 30


@pytest.mark.parametrize(
    ("name", "params", "macs"),
    [
        ("matmul", {"batch": 2, "m": 3, "n": 5, "k": 7}, 2 * 3 * 5 * 7),
        ("linear", {"batch": 2, "m": 3, "n": 5, "k": 7}, 2 * 3 * 5 * 7),
        ("conv", {"stride": 2, "groups": 4}, 28 * 28 * 64 * 16 * 9),
        ("conv", {"height": 1, "width": 10, "kernel": 4}, 10 * 64 * 64 * 4),
        ("attention", {"tokens": 10, "width": 12}, 4 * 10 * 12 * 12 + 2 * 10 * 10 * 12),
        ("transformer_block", {"tokens": 1, "width": 6, "hidden": 5}, 4 * 36 + 2 * 6 + 2 * 30),
        ("shufflenet_v2", {"batch": 3}, 3 * TENGINE["shufflenet_v2"][1]),
    ],
)
def test_sizes_are_parameters(name, params, macs):
    assert statistics(Graph(draft_of(name, **params).model))["macs"] == macs
