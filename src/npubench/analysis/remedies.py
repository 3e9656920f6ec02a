"""Keep to the remedies that a cell's study can take, so that no words advise another."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from npubench.finding import Finding, Remedy
from npubench.models import formats
from npubench.models.rewrites.catalog import REWRITES, added
from npubench.store.results import Result

# Other operators may get round any refusal, so this is tried where nothing else is known.
FOR_ANY_REFUSAL = "replace_ops"
_OF_WEIGHTS = ("packed_product", "weights_with_many_scales")


def schemes(*names: str) -> list[Remedy]:
    return [Remedy("schemes", name) for name in names]


FLOATS = schemes("as_is", "fp32", "fp16")


def rewrites_for(findings: Sequence[Finding]) -> list[str]:
    """Their remedies, and any rewrite made for their kinds: a trial can afford a long shot."""
    parts = [part for finding in findings for part in finding.walk()]
    advised = [r.value for part in parts for r in part.remedies if r.key == "rewrites"]
    topics = {part.topic for part in parts}
    return [name for name, own in REWRITES.items() if name in advised or topics & {*own.cures}]


def applicable(remedies: Iterable[Remedy], result: Result) -> tuple[Remedy, ...]:
    return tuple(remedy for remedy in remedies if _applies(remedy, result))


def for_cell(finding: Finding, result: Result) -> Finding:
    causes = tuple(for_cell(cause, result) for cause in finding.causes)
    remedies = finding.remedies
    if finding.kind in _OF_WEIGHTS and not result.workload.quantized:
        # The cell's scheme wrote them, and rewrites come before that.
        remedies = ()
    if (from_samples := result.workload.remedies.get(finding.kind)) is not None:
        # They know which side of a cut has the work, and the finding's own `outputs` doesn't.
        own = (r for r in remedies if r.key != "outputs" and r not in from_samples)
        remedies = (*from_samples, *own)
    return replace(finding, remedies=applicable(remedies, result), causes=causes)


def _applies(remedy: Remedy, result: Result) -> bool:
    spec = result.cell.workload
    editable = spec.file is None or formats.of_file(spec.file).editable
    if remedy.key in spec.kind.refused_keys:
        return False
    match remedy.key:
        case "schemes":
            return editable and not result.workload.quantized and remedy.value != result.cell.scheme
        case "rewrites":
            return editable and added(spec.rewrites, [str(remedy.value)]) != spec.rewrites
        case "outputs" if result.workload.task:
            # The task's answer is read from the model's own.
            return False
        case "outputs" | "pin":
            return editable and spec.file is not None
        case "bound" | "after":
            return editable and spec.file is not None and spec.reference is None
    return True
