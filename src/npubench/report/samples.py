"""The raw samples whose answers differ from the float model's, as text and as a page.

They are the user's data, and a study's folder may be published. So they are read from the store,
and their page is written there. The report shows that page only where it lies beside the store.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from npubench.analysis import task_score
from npubench.report.plain import grid, printable
from npubench.store import notes
from npubench.store.records import Difference
from npubench.store.results import Result, Study

_MOST_PRINTED, _MOST_CELLS, _MOST_CHARACTERS = 4, 3, 120


@dataclass(frozen=True)
class Differing:
    title: str
    count: int
    # Each with its sample's notes, and with who gave the answer.
    samples: list[tuple[Difference, notes.Notes, str]]


def gather(study: Study, folders: list[Path]) -> Iterator[Differing]:
    """`folders` has the folder of each result's workload."""
    seen = set()
    for result, folder in zip(study.results, folders, strict=True):
        score, title = task_score.of(result), _title(study, result)
        if score is None or not score.differences or title in seen:
            continue
        seen.add(title)
        # `npubench clean` may have deleted them.
        with contextlib.suppress(OSError):
            samples = [
                (own, notes.load(folder, own.sample)[own.row], _source(result, own))
                for own in score.differences
            ]
            yield Differing(title, score.differing, samples)


def page(cells: list[Differing]) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    return templates.get_template("samples.html.j2").render(cells=cells)


def text(cells: list[Differing]) -> str:
    blocks = []
    for cell in cells[:_MOST_CELLS]:
        rows = [
            (_short(_about(own)), _short(d.expected), _short(d.actual), source)
            for d, own, source in cell.samples[:_MOST_PRINTED]
        ]
        more = f", the worst {len(rows)} of {cell.count:,}" if cell.count > len(rows) else ""
        title = printable(f"Samples that differ in {cell.title}{more}:")
        blocks.append(
            f"\n{title}\n{grid(('Sample', 'Float model', 'Here', 'From'), rows, most=36)}\n"
        )
    return "".join(blocks)


def _title(study: Study, result: Result) -> str:
    side = ", in the final test" if result.check.held_out else ""
    return f"{study.labels.model(result.cell)} on {result.cell.device.name}{side}"


def _source(result: Result, difference: Difference) -> str:
    where = str(result.check.evidence) if difference.on_device else "CPU"
    return f"{where}, near tie" if difference.near_tie else where


def _about(own: notes.Notes) -> str:
    texts = " | ".join(filter(None, (own["text"], own["pair"])))
    return f"{own['name']} '{texts}'" if texts else str(own["name"])


def _short(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."
