"""Write the summary, the tables, the profiles and the manifest.

python scripts/write_tables.py PLAN
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import write_tables as main

if __name__ == "__main__":
    run_by_hand(main)
