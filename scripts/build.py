"""Write a workload's model in one scheme.

python scripts/build.py PLAN results/store/models/KEY/model.json
"""

from npubench.store.records import Workload
from npubench.worker.jobs import BUILD, BuildJob
from npubench.workflow.context import Context, run_by_hand


def main(context: Context, output: str) -> None:
    entry = context.entry(output)
    workload = context.store.read(entry.workload, Workload)
    if workload.failure:
        context.pass_on(entry.model, workload.failure)
        return
    job = BuildJob(
        scheme=entry.cell.scheme,
        definition=entry.cell.definition,
        rewrites=entry.cell.workload.rewrites,
        gate=context.plan.settings.gate,
        function=context.plan.function,
        max_samples=context.plan.settings.checked_samples(compile_only=False),
        workload=workload,
        workload_folder=context.folder(entry.workload),
        folder=context.empty_folder(entry.model),
    )
    context.save(entry.model, context.run(entry.model, context.task(BUILD, job)))


if __name__ == "__main__":
    run_by_hand(main)
