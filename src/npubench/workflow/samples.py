"""Write and print the raw samples whose answers differ. See report/samples.py."""

from pathlib import Path

from npubench.paths import samples_page
from npubench.planning.plan import Plan
from npubench.store import atomic, outputs
from npubench.store.index import study_of
from npubench.store.store import Store


def write(plan: Plan, store: Store) -> None:
    private, page, text = samples_page(plan.name), "", ""
    if any(entry.cell.workload.processor for entry in plan.cells):
        # Imported here, so that other studies don't wait for it.
        from npubench.report import samples

        study = study_of(plan.stored_index(store), store.read)
        folders = [(store.root / entry.workload).parent for entry in plan.cells]
        if cells := list(samples.gather(study, folders)):
            page, text = samples.page(cells), samples.text(cells)
    for file, content in ((private, page), (private.with_suffix(".txt"), text)):
        if content:
            atomic.write_bytes(file, content.encode(errors="replace"))
        else:
            file.unlink(missing_ok=True)
    public = plan.folder / "samples"
    if plan.settings.report.samples or (plan.folder / outputs.WRITTEN / "samples.json").exists():
        # An empty draft takes back the page of an earlier run.
        with outputs.draft_in(plan.folder) as draft:
            (draft / public.name).mkdir()
            if page and plan.settings.report.samples:
                atomic.write_bytes(draft / public.name / "index.html", private.read_bytes())
            outputs.publish(draft, plan.folder)


def printed(folder: Path) -> str:
    """For the study whose outputs are in that folder."""
    file = samples_page(folder.name).with_suffix(".txt")
    return file.read_text(encoding="utf-8") if file.exists() else ""
