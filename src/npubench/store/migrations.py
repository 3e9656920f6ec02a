"""Find what earlier releases stored, so that an upgrade measures nothing again."""

import re
from collections.abc import Collection
from dataclasses import replace

from npubench.config.scenarios import BACK_TO_BACK
from npubench.specs import Cell, Sampling, Traits
from npubench.store.keys import fingerprint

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


def completed(cell: Cell, workload_digest: str) -> Cell:
    """Fill in what older indexes left out of a cell, or kept beside it."""
    if cell.device.traits.packages:
        return cell
    device = replace(cell.device, traits=_FIRST_TRAITS.get(cell.device.target.backend, Traits()))
    return replace(cell, device=device, workload=replace(cell.workload, digest=workload_digest))


def timed_recipe(cell: Cell, recipe: str, op_types: Collection[str]) -> str:
    """Set apart the timings of models that release 0.1.0 converted in another way.

    It flattened a softmax, left its mask as it was, and gave a norm's gain other types. `op_types`
    are those of a user's file. Only one generated workload has a norm.
    """
    if {"Softmax", "Log"} <= set(op_types) and recipe not in ("as_is", "fp32"):
        # It could take that Log for a mask, and time a model without it.
        recipe = fingerprint(recipe, "Log")
    affected = any(re.search("Softmax|Normalization|ReduceMean", one) for one in op_types)
    generated = cell.workload.name == "transformer_block" and recipe == "a16w16"
    changed = generated or (affected and recipe not in ("as_is", "fp32"))
    # Two names for one definition share a model, but are timed as two cells.
    return fingerprint(recipe, cell.scheme) if changed or cell.definition else recipe


def first_timing_key(cell: Cell, session_key: str, how: Sampling) -> str | None:
    """The key that timing protocol 1 gave the cell's rounds, if it could have timed them so.

    That protocol had three settings, and fixed values where a study gave none.
    """
    only_those = replace(how, warmup=None, iterations=None, seconds=None) == Sampling()
    if cell.scenario != BACK_TO_BACK or not only_those:
        return None
    settings = {
        "warmup": 2 if how.warmup is None else how.warmup,
        "iterations": how.iterations,
        "seconds": how.seconds or 0.25,
    }
    return fingerprint(1, session_key, cell.device.name, cell.mode, settings)
