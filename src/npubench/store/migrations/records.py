"""Read a record or an index of format 1 as one of format 2.

Only this module may recognise the sentences that format 1 stored.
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
# The refusals that have a remedy, and the commonest reasons for no estimate.
_SENTENCES = {
    "rank_too_high": r"The compiler refuses its tensor of rank (?P<rank>\d+).* rank (?P<most>\d)",
    "unsupported_operator": r"(?P<said>.* are not supported by QNN.*)\. Write it with other",
    "kept_on_cpu": r"The provider keeps it on the CPU.* option (?P<option>\w+)",
    "no_floats": "This chip has no fp16",
    "strided_dilated_depthwise": r"The NPU takes a d\D*(?P<strides>\[.*?])\D*(?P<dilations>\[.*?])",
    "uncosted_kernels": r"the compiler has no cost for (?P<count>\d+) .*?, in (?P<operators>.*)",
    "work_on_cpu": ".* would leave out the work on the CPU",
    "single_layer": "it is a single layer",
}
# An export may hold any text, and a pattern's time grows faster than the text.
_LONGEST_SENTENCE = 600
_Json = dict[str, Any]


def upgraded(data: bytes) -> bytes:
    """A record or an index of format 1, in format 2. The file itself is left as it is."""
    stored = json.loads(data) | {"format_version": 2}
    for failure in filter(None, map(stored.get, ("failure", "cut_short"))):
        _upgrade_failure(failure)
    for operator in stored.get("operators", ()):
        operator["refusal"] = _finding(operator.get("reason"), operator.get("cure", ""))
        if operator["op_type"] in ("MatMul", "Gemm"):
            shapes = operator.get("shapes", "")[:_LONGEST_SENTENCE]
            pairs = re.findall(r"(\d+)x(\d+)(?![x\d])", shapes)
            operator["matrix_sizes"] = [int(size) for pair in pairs for size in pair]
    for estimate in filter(None, map(stored.get, ("estimate", "basis"))):
        estimate["withheld"] = _finding(estimate.get("withheld"))
    if cause := stored.get("cause"):
        stored["cause"] = _cause(**cause)
    if (accuracy := stored.get("accuracy")) and not accuracy.get("outputs"):
        accuracy["outputs"] = [{"name": "", "snr_db": accuracy["snr_db"]}]
    stored["segments_note"] = _finding(stored.get("segments_note"))
    stored["truncated"] = stored.get("inputs_from", "").startswith("the first ")
    if config := stored.get("config"):
        # `tune` named its studies so, unless it was given a name, and searched with this timing.
        searched = (config["timing"]["rounds"], config["timing"].get("seconds")) == (2, 0.1)
        is_search = stored["name"].startswith("tune-") or (searched and not config.get("strict"))
        config["kind"] = "search" if is_search else "comparison"
    for entry in stored.get("cells", ()):
        _upgrade_entry(entry)
    return json.dumps(stored, default=asdict).encode()


def _finding(text: str | None, cure: str = "") -> Finding | None:
    if not text:
        return None
    for kind, pattern in _SENTENCES.items():
        if match := re.match(pattern, f"{text}{cure and '. '}{cure}"[:_LONGEST_SENTENCE]):
            groups = match.groupdict().items()
            return Finding(kind, {name: int(v) if v.isdecimal() else v for name, v in groups})
    remedies = [Remedy("rewrites", "lower_rank")] if "rank" in text.lower() else []
    return Finding.of("stated", *remedies, detail=text, advice=cure)


def _cause(kind: str, where: str = "", **values: Any) -> Finding:
    if kind == "fp16_underflow" and values.get("typical") is not None:
        kind = "fp16_underflow.inputs"
    places = {"squared": where == "a square inside", "constant": where == "a constant of"}
    return Finding(kind, values | places | {"where": where})


def _upgrade_failure(failure: _Json) -> None:
    failure["transient"] = failure.get("passing", False)
    rejected = r"The NPU compiler rejects the model(?: at (.{,300}?'))?: (.*)\.$"
    if (match := re.match(rejected, failure["reason"])) and (refusal := _finding(match[2])):
        failure["finding"] = Finding.of("rejected", refusal, place=match[1])


def _upgrade_entry(entry: _Json) -> None:
    device, workload = entry["cell"]["device"], entry["cell"]["workload"]
    device["settings"] = device["name"].removeprefix(device.get("family", "")).strip()
    if not device.get("traits", {}).get("packages"):
        device["traits"] = _FIRST_TRAITS.get(device["target"]["backend"], Traits())
        workload["digest"] = entry.get("workload_digest", "")
    if entry.get("refusal"):
        _upgrade_failure(entry["refusal"])
