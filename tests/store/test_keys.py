"""The hashes that name stored timings. If one changes, users lose those of release 0.1.0."""

from dataclasses import dataclass

from npubench.specs import Cell, Device, Host, Metering, Sampling, Target, WorkloadSpec
from npubench.store import keys

TARGET = Target(backend="qnn", chip="x_elite", options={"offload_graph_io_quantization": "0"})
SPEC = WorkloadSpec(name="matmul", shapes={"x": (1, 3)}, types={"x": "int32"}, seed=7)
CELL = Cell(workload=SPEC, scheme="u8", device=Device(name="npu", target=TARGET), mode="burst")
DIGEST, ENVIRONMENT, SESSION = "45c255878057cac0", "f66dc5d50028e1d2", "339491b6705c0896"
VERSIONS = ["2.4", "1.24", "1.32"]


def test_the_keys_of_a_model():
    sizes = {"batch": 6, "m": 1500, "n": 1500, "k": 256}
    graph = keys.graph_digest("matmul", sizes | {"pad": 1, "weights": "live", "form": "batched"})
    assert graph == "3c8f65ea5ccd8716"
    assert keys.graph_digest("0123456789abcdef", {"batch": 1}) == "46a5aabdeb3bee54"
    assert keys.graph_digest("0123456789abcdef", {}, "2.1") == "886d2e5545806c3f"
    assert keys.workload_digest(graph, SPEC, ["a"], ["b"]) == DIGEST


def test_the_keys_of_measurements():
    machine = {"processor": "P", "cores": 2}
    assert keys.environment(machine, "node", {"onnxruntime": "1.32"}) == ENVIRONMENT
    assert keys.session(DIGEST, VERSIONS, "u8", TARGET, ENVIRONMENT) == SESSION
    timing = keys.timing(SESSION, CELL, Sampling(seconds=0.1))
    assert timing == "9b71b1f3139cd35f"
    assert keys.energy(timing, Metering()) == "36fb8df2e0658ca9"


def test_the_keys_of_devices():
    assert keys.probe(TARGET, ENVIRONMENT) == "d31a96861e8ea4b1"
    assert keys.site(Host(python="python3", ssh="pi@board"), "qnn") == "9283ea64e2558f26"
    assert keys.ceiling(TARGET, "burst", ENVIRONMENT, per_options=False) == "dda888b16620ea49"
    assert keys.ceiling(TARGET, "burst", ENVIRONMENT, per_options=True) == "eb7d5a9de88f533a"


def test_a_new_field_leaves_a_key_alone():
    @dataclass(frozen=True, kw_only=True)
    class Wider(Target):
        driver: str = ""

    assert keys.session(DIGEST, VERSIONS, "u8", Wider(**vars(TARGET)), ENVIRONMENT) == SESSION


def test_each_limit_on_samples_has_its_own_check():
    assert len({keys.check("m", TARGET, ENVIRONMENT, count) for count in (0, 1, 2, 8)}) == 4
    assert keys.workload("d", [], 2) == keys.workload("d", []) != keys.workload("d", [], 9)
