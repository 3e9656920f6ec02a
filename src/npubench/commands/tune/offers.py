"""Changes to what the model takes or gives. The search finds their gain, and makes none unasked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npubench.commands.tune.search import Search
from npubench.commands.tune.space import INTEGER_EDGES, Candidate, with_integer_edges
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.workloads import masks
from npubench.store.results import Result
from npubench.worker import tensors
from npubench.worker.jobs import CheckJob, float_model

# Converting inputs and outputs this small takes no time.
_FEW_BYTES = 8192


@dataclass(frozen=True)
class Offer:
    what: str
    # What to add to the command.
    flag: str
    candidate: Candidate
    # False where only noise could judge its answer, so that only its time is of any use.
    judged: bool = True


def offers(search: Search, winner: Candidate, result: Result, job: CheckJob) -> Iterator[Offer]:
    """The likeliest gain first."""
    spec, space = result.cell.workload, search.space
    for scheme in space.withheld:
        what, quantized = f"Quantized as {scheme}", winner.in_scheme(scheme)
        yield Offer(what, "--inputs SAMPLES", quantized, judged=False)
    if spec.file and len(job.workload.outputs) > 1 and not job.workload.task:
        first = job.workload.outputs[0].name
        yield Offer(
            "Only the first output", f"--outputs {first}", replace(winner, outputs=(first,))
        )
    if spec.inputs and (lengths := _lengths(job, space.tile)):
        now, needed = lengths
        for name in (name for name, size in spec.params.items() if size == now > needed):
            shorter = replace(winner, params={**winner.params, name: str(needed)})
            yield Offer("The length that the test inputs need", f"--dim {name}={needed}", shorter)
    if "split_outputs" in space.rewrites and not space.allows("split_outputs"):
        wrong = (c for c, seen in search.seen.items() if "split_outputs" in seen.rewrites_for_error)
        if spoiled := next(wrong, None):
            split = winner.in_scheme(spoiled.scheme).with_rewrite("split_outputs")
            what = f"An output in parts, which lets {spoiled.scheme} be right"
            yield Offer(what, "--allow split_outputs", split)
    io_bytes = result.check.basis.io_bytes if result.check.basis else None
    may_gain = INTEGER_EDGES not in space.allowed and (io_bytes or math.inf) > _FEW_BYTES
    if may_gain and (integer := with_integer_edges(winner)):
        yield Offer("Integer inputs and outputs", f"--allow {INTEGER_EDGES}", integer)
    may_help = "channels_last" in space.rewrite_gains.keys() & set(space.rewrites)
    if may_help and not space.allows("channels_last"):
        last = winner.with_rewrite("channels_last")
        yield Offer("Images with their channels last", "--allow channels_last", last)


def _lengths(job: CheckJob, tile: int) -> tuple[int, int] | None:
    """The length of the model's masks, and one that holds the tokens of every test sample."""
    graph = Graph(files.read_model(float_model(job.workload_folder)))
    known, shown = masks.of_graph(graph), []
    for arrays in tensors.load_all(job.workload_folder, "inputs"):
        feed = dict(zip(graph.inputs, arrays, strict=True))
        shown += [mask.shows(feed[name]) for name, mask in known.items() if feed[name].ndim]
    longest = max((int(visible.nonzero()[-1].max(initial=0)) + 1 for visible in shown), default=0)
    return (shown[0].shape[-1], tile * math.ceil(longest / tile)) if shown else None
