"""Write the summary, the tables, the profiles and the manifest.

python scripts/write_tables.py PLAN

The work is in src/npubench/report/.
"""

from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish("tables")


if __name__ == "__main__":
    run_by_hand(main)
