"""Write the summary, the tables, the profiles and the manifest.

python scripts/write_tables.py PLAN
"""

from npubench.report.files import write_tables
from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish(write_tables)


if __name__ == "__main__":
    run_by_hand(main)
