"""Write a workload's model in one scheme.

python scripts/build.py PLAN results/store/models/KEY/model.json
"""

from npubench.store.records import Workload
from npubench.worker.jobs import BuildJob
from npubench.workflow.context import Context, run_by_hand


def main(context: Context, output: str) -> None:
    entry = context.entry(output)
    workload = context.store.read(entry.workload, Workload)
    if workload.failure:
        context.pass_on(entry.model, workload.failure)
        return
    spec = entry.cell.workload
    job = BuildJob(
        scheme=entry.cell.scheme,
        definition=entry.cell.definition,
        rewrites=spec.rewrites,
        own_rewrites=spec.own_rewrites,
        gate=context.plan.settings.gate,
        function=context.plan.function,
        max_samples=context.plan.settings.most_samples(spec),
        held_out=entry.held_out,
        workload=workload,
        workload_folder=context.folder(entry.workload),
        folder=context.empty_folder(entry.model),
        spec=spec,
        fused=entry.fused,
        rules=entry.cell.device.traits.rules,
    )
    task = context.task(spec.kind.build, job)
    context.save(entry.model, context.run(entry.model, task))


if __name__ == "__main__":
    run_by_hand(main)
