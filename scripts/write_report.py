"""Write the report as HTML and Markdown, and the texts that end a run.

python scripts/write_report.py PLAN
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import write_report as main

if __name__ == "__main__":
    run_by_hand(main)
