"""Write one part of a study's outputs, in a worker.

So pandas and matplotlib are imported beside Snakemake's start, and their settings don't reach a
user's own rules.
"""

from collections.abc import Iterator
from pathlib import Path

from npubench.report.figures import style
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store import archive
from npubench.store.index import Index
from npubench.store.records import Check, Model, Record, Round, Workload
from npubench.store.store import adapter

# Done once, while the study runs, for all the forks of this worker.
style.import_seaborn()
for kind in (Index, Workload, Model, Check, Round):
    adapter(kind)


def write_draft(job: tuple[str, Path, Path]) -> Iterator[Record]:
    """The job names the part, the study's folder, and the draft folder to write to."""
    part, folder, draft = job
    study = archive.load(folder)
    if part == "pages":
        write_pages(study, draft, folder / "figures")
    else:
        {"tables": write_tables, "figures": draw_figures}[part](study, draft)
    yield Record()
