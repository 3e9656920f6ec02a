"""Write a study's tables, figures or pages, in a worker.

So pandas and matplotlib are imported beside the first jobs, and their settings don't reach a
user's own rules.
"""

import gc
import multiprocessing
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from npubench.report.figures import style
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store import archive
from npubench.store.index import Index
from npubench.store.records import Check, Model, Record, Round, Workload
from npubench.store.store import adapter


def warm_up() -> None:
    """Done once, while the study runs, for all the forks of this worker."""
    # Frames and figures are many small objects, and frequent collections find little among them.
    gc.set_threshold(100_000)
    style.import_seaborn()
    for kind in (Index, Workload, Model, Check, Round):
        adapter(kind)


def write_draft(job: tuple[Sequence[str], Path, Path]) -> Iterator[Record]:
    """The job names the outputs, the study's folder, and the draft folder to write to."""
    wanted, folder, draft = job
    study = archive.load(folder)
    # Nothing else needs the tables, so a fork writes them meanwhile.
    fork = None
    if "tables" in wanted and len(wanted) > 1 and sys.platform == "linux":
        fork = multiprocessing.get_context("fork").Process(target=write_tables, args=(study, draft))
        fork.start()
    if "figures" in wanted:
        draw_figures(study, draft)
    if "pages" in wanted:
        write_pages(study, draft, (draft if "figures" in wanted else folder) / "figures")
    if fork:
        fork.join()
    # Also if the fork failed, so that the error is this job's.
    if "tables" in wanted and (fork is None or fork.exitcode):
        write_tables(study, draft)
    yield Record()
