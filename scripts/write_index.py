"""Copy the study's cells and records into its own folder. All outputs are made from that copy.

python scripts/write_index.py PLAN
"""

from npubench.store import archive, index
from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    plan, store = context.plan, context.store
    found, with_names = plan.stored_index(store), plan.settings.report.names
    archive.write(
        plan.folder / archive.FILE,
        found if with_names else index.redacted(found),
        lambda name: (store.root / name).read_bytes(),
        hosts=None if with_names else {},
    )


if __name__ == "__main__":
    run_by_hand(main)
