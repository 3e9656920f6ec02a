"""Which of a file's operators a delegate really took."""

from dataclasses import replace
from pathlib import Path

from npubench.backends.litert import library
from npubench.backends.litert.session import delegated, open_interpreter
from npubench.backends.tflite_precision import precision_of
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.tflite.convert import tflite_of
from npubench.models.tflite.outline import read_outline
from npubench.specs import Target
from npubench.store.records import Check, Operator

_UNTAKEN = "The option `delegate: builtin` times it on LiteRT's own kernels."
_UNTOLD = "The precision is the file's: a delegate doesn't say what it computes in."


class LiteRtExamination:
    def __init__(self, target: Target, accelerator: str | None, model: Path, graph: Graph) -> None:
        file, remarks = tflite_of(model, graph, integer_edges=False)
        self._silicon = target.silicon
        self._dtypes = [graph.tensor(name).dtype for name in graph.outputs]
        self._lite = open_interpreter(target, "all", file)
        taken, partitions = delegated(self._lite)
        outline = Graph(read_outline(file))
        why = "The delegate did not take it, and LiteRT gives no reason" if accelerator else ""
        if accelerator and not taken:
            remarks = (_UNTAKEN, *remarks)
        elif library(target):
            remarks = (*remarks, _UNTOLD)
        self._check = Check(
            evidence="compiled",
            operators=tuple(
                Operator(
                    name=node.name,
                    op_type=node.op_type,
                    on_cpu=index not in taken,
                    shapes=outline.signature(node),
                    reason="" if index in taken else why,
                )
                for index, node in enumerate(outline.model.graph.node)
                # Such as widening 16-bit weights, which is done once.
                if outline.constants.isdisjoint(node.output)
            ),
            device_nodes=len(taken),
            partitions=partitions if accelerator else None,
            precision=precision_of(outline),
            remarks=remarks,
        )

    def run(self, feed: Feed) -> list[Array]:
        outputs = self._lite.answer(feed.values(), self._dtypes)
        self._check = replace(self._check, evidence="measured" if self._silicon else "emulated")
        return outputs

    def findings(self) -> Check:
        return self._check
