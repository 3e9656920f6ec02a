"""Read a record or an index of format 1 as one of format 2.

Its finished sentences become findings that are printed as they were stored.
"""

import json
import re
from dataclasses import asdict
from typing import Any

from npubench.finding import Finding, Remedy
from npubench.specs import Traits

# Format 1 first stored no traits. These are the ones that its backends had.
_PLUGIN = ("onnxruntime", "onnxruntime-qnn")
_FIRST_TRAITS = {
    "cpu": Traits(packages=("onnxruntime",)),
    "qnn": Traits(packages=_PLUGIN, stand_in="Qualcomm's compiler and emulator", tile=32),
    "qnn_gpu": Traits(packages=_PLUGIN),
    "vela": Traits(
        packages=("ethos-u-vela", "ai-edge-litert"),
        stand_in="Arm's Vela compiler",
        compiles_each_mode=True,
    ),
    "litert": Traits(packages=("ai-edge-litert",), stand_in="a delegate's emulator"),
    "cuda": Traits(packages=("onnxruntime-gpu",)),
    "webgpu": Traits(
        packages=("onnxruntime", "onnxruntime-ep-webgpu"),
        stand_in="a software adapter",
        compiles_each_mode=True,
    ),
    "ort": Traits(packages=("onnxruntime",), stand_in="the CPU in place of a device"),
}
# An export may hold any text, and a pattern's time grows faster than the text.
_LONGEST_SHAPES = 600
_Json = dict[str, Any]


def upgraded(data: bytes) -> bytes:
    """A record or an index of format 1, in format 2. The file itself is left as it is."""
    stored = json.loads(data) | {"format_version": 2}
    refusals = [entry.get("refusal") for entry in stored.get("cells", ())]
    for failure in filter(None, [stored.get("failure"), stored.get("cut_short"), *refusals]):
        failure["transient"] = failure.get("passing", False)
    for operator in stored.get("operators", ()):
        operator["refusal"] = _stated(operator.get("reason"), operator.get("cure", ""))
        if operator["op_type"] in ("MatMul", "Gemm"):
            shapes = operator.get("shapes", "")[:_LONGEST_SHAPES]
            pairs = re.findall(r"(\d+)x(\d+)(?![x\d])", shapes)
            operator["matrix_sizes"] = [int(size) for pair in pairs for size in pair]
    for estimate in filter(None, map(stored.get, ("estimate", "basis"))):
        estimate["withheld"] = _stated(estimate.get("withheld"))
    if cause := stored.get("cause"):
        stored["cause"] = _cause(**cause)
    if (accuracy := stored.get("accuracy")) and not accuracy.get("outputs"):
        accuracy["outputs"] = [{"name": "", "snr_db": accuracy["snr_db"]}]
    stored["segments_note"] = _stated(stored.get("segments_note"))
    stored["truncated"] = stored.get("inputs_from", "").startswith("the first ")
    if config := stored.get("config"):
        # `tune` named its studies so, unless it was given a name, and searched with this timing.
        searched = (config["timing"]["rounds"], config["timing"].get("seconds")) == (2, 0.1)
        is_search = stored["name"].startswith("tune-") or (searched and not config.get("strict"))
        config["kind"] = "search" if is_search else "comparison"
    for entry in stored.get("cells", ()):
        _upgrade_entry(entry)
    return json.dumps(stored, default=asdict).encode()


def _stated(text: str | None, cure: str = "") -> Finding | None:
    return Finding.of("stated", detail=text, advice=cure) if text else None


def _cause(kind: str, where: str = "", **values: Any) -> Finding:
    if kind == "fp16_underflow" and values.get("typical") is not None:
        kind = "fp16_underflow.inputs"
    places = {"squared": where == "a square inside", "constant": where == "a constant of"}
    cause = Finding(kind, values | places | {"where": where})
    # That release named the rewrite without trying it.
    may_be_norm = kind == "fp16_overflow" and values.get("op_type") in ("Pow", "Mul")
    return cause.having(Remedy("rewrites", "rescale_norms")) if may_be_norm else cause


def _upgrade_entry(entry: _Json) -> None:
    device, workload = entry["cell"]["device"], entry["cell"]["workload"]
    device["settings"] = device["name"].removeprefix(device.get("family", "")).strip()
    if not device.get("traits", {}).get("packages"):
        device["traits"] = _FIRST_TRAITS.get(device["target"]["backend"], Traits())
        workload["digest"] = entry.get("workload_digest", "")
