"""Write a workload: its float model, its inputs and its right answers.

python scripts/prepare.py PLAN results/store/workloads/KEY/workload.json
"""

from dataclasses import replace

from npubench.specs import FEW_SAMPLES
from npubench.store.records import Failure, Workload
from npubench.worker.jobs import PrepareJob
from npubench.workflow.context import Context, run_by_hand
from npubench.workflow.todo import file_names


def main(context: Context, output: str) -> None:
    plan, entry = context.plan, context.entry(output)
    spec = entry.cell.workload
    job = PrepareJob(
        spec=spec,
        folder=context.empty_folder(entry.workload),
        max_samples=max(plan.settings.most_samples(spec), FEW_SAMPLES),
    )
    record = context.run(entry.workload, context.task(spec.kind.prepare, job))
    assert isinstance(record, Workload)
    # The record's key is a hash of the files as planning read them.
    for path in spec.files:
        if not plan.files[str(path)].is_current:
            reason = f"{path.name} changed after the study was planned. Run the study again."
            record = Workload(failure=Failure("failed", reason, transient=True))
    context.save(entry.workload, replace(record, file_names=file_names(entry)))


if __name__ == "__main__":
    run_by_hand(main)
