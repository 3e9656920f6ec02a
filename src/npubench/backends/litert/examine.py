"""Whether a delegate loads, and which of a file's operators it really took."""

import platform
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import numpy as np

from npubench.backends import precision
from npubench.backends.litert import DELEGATE, EMULATED, delegate_name, library
from npubench.backends.litert.session import delegated, open_interpreter
from npubench.finding import Finding
from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.graph.macs import node_macs
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.tflite import sample
from npubench.models.tflite.convert import tflite_of
from npubench.models.tflite.outline import read_outline
from npubench.specs import Target
from npubench.store.records import Check, Operator, Probe

_NOTHING_TAKEN = "The option `delegate: builtin` times it on LiteRT's own kernels."
_PRECISION_UNKNOWN = "The precision is the file's: a delegate doesn't say what it computes in."


class LiteRtExamination:
    def __init__(self, target: Target, model: Path, graph: Graph, scratch: Path) -> None:
        accelerator = delegate_name(target)
        file, remarks = tflite_of(model, graph, integer_edges=False)
        self._silicon = target.silicon
        self._dtypes = [graph.tensor(name).dtype for name in graph.outputs]
        self._lite = open_interpreter(target, "all", file)
        taken, partitions = delegated(self._lite)
        outline = Graph(read_outline(file))
        why = Finding("not_delegated") if accelerator else None
        if accelerator and not taken:
            remarks = (_NOTHING_TAKEN, *remarks)
        elif library(target):
            remarks = (*remarks, _PRECISION_UNKNOWN)
        self._check = Check(
            evidence="compiled",
            operators=tuple(
                Operator(
                    name=node.name,
                    op_type=node.op_type,
                    on_cpu=index not in taken,
                    shapes=outline.signature(node),
                    refusal=None if index in taken else why,
                    macs=node_macs(outline, node),
                )
                for index, node in enumerate(outline.model.graph.node)
                # Such as widening 16-bit weights, which is done once.
                if outline.constants.isdisjoint(node.output)
            ),
            device_nodes=len(taken),
            partitions=partitions if accelerator else None,
            precision=precision.of_tflite(outline),
            remarks=remarks,
        )

    def run(self, feed: Feed) -> list[Array]:
        outputs = self._lite.answer(feed.values(), self._dtypes)
        self._check = replace(self._check, evidence="measured" if self._silicon else "emulated")
        return outputs

    def findings(self) -> Check:
        return self._check


def probe(target: Target, scratch: Path) -> Probe:
    with runtime.failing_as("unavailable", "LiteRT can't run an 8-bit ADD: {cause}."):
        lite = open_interpreter(target, "single", sample.write_sample(scratch))
        lite.run([np.ones(sample.SHAPE, np.int8)])
    name = Path(target.options[DELEGATE]).name
    seen = [f"LiteRT {metadata.version('ai-edge-litert')}"]
    if name != "builtin":
        seen.append(f"{name}, which {'took' if delegated(lite)[0] else 'left'} an 8-bit ADD")
    return Probe(silicon=not _emulated(target, name.lower()), seen=tuple(seen))


def _emulated(target: Target, name: str) -> bool:
    """LiteRT can't tell what is behind a delegate, so this knows only the one common case."""
    if library(target) is None:
        return machine.python_is_emulated()
    arm = machine.python_is_emulated() or platform.machine().lower().startswith(("arm", "aarch"))
    # Away from a Snapdragon, Qualcomm's delegate answers from its emulator.
    return target.options.get(EMULATED) == "1" or ("qnn" in name and not arm)
