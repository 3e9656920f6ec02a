"""Keep to the remedies that a cell's study can take, so that no words advise another."""

from dataclasses import replace

from npubench.finding import Finding, Remedy
from npubench.models import formats
from npubench.store.results import Result


def schemes(*names: str) -> list[Remedy]:
    return [Remedy("schemes", name) for name in names]


def for_cell(finding: Finding, result: Result) -> Finding:
    remedies = tuple(remedy for remedy in finding.remedies if _applies(remedy, result))
    causes = tuple(for_cell(cause, result) for cause in finding.causes)
    return replace(finding, remedies=remedies, causes=causes)


def _applies(remedy: Remedy, result: Result) -> bool:
    spec = result.cell.workload
    editable = spec.file is None or formats.of_file(spec.file).editable
    if remedy.key in spec.kind.refused_keys:
        return False
    match remedy.key:
        case "schemes":
            return editable and not result.workload.quantized and remedy.value != result.cell.scheme
        case "rewrites":
            return editable and remedy.value not in spec.rewrites
        case "outputs":
            return editable and spec.file is not None
    return True
