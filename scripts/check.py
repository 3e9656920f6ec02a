"""Look at a model on a device, untimed: placement, precision, accuracy and profile.

python scripts/check.py PLAN results/store/checks/KEY.json
"""

from dataclasses import replace

from npubench.worker.jobs import CHECK
from npubench.workflow.context import Context, check_job, run_by_hand


def main(context: Context, output: str) -> None:
    entry = context.entry(output)
    device, job = entry.cell.device, check_job(context.plan, context.store, entry)
    if job.model.failure:
        context.pass_on(entry.check, job.model.failure)
        return
    if device.target.silicon:
        # A profile from real hardware is only worth having from a quiet machine.
        context.launcher.pool.wait_until_quiet()
    task = context.task(CHECK, job, device.host)
    task = replace(task, timeout_s=task.timeout_s + job.parts_s, emulates=not device.target.silicon)
    context.save(entry.check, context.run(entry.check, task, device.host))


if __name__ == "__main__":
    run_by_hand(main)
