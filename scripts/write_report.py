"""Write the report as HTML and Markdown, and the texts that end a run.

python scripts/write_report.py PLAN

The work is in src/npubench/report/.
"""

from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish("pages")


if __name__ == "__main__":
    run_by_hand(main)
