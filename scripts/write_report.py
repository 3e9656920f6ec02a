"""Write the report as HTML and Markdown, and the texts that end a run.

python scripts/write_report.py PLAN
"""

from npubench.report.pages import write_pages
from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish(lambda study, draft: write_pages(study, draft, context.plan.folder))


if __name__ == "__main__":
    run_by_hand(main)
