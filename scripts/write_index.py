"""Copy the study's cells and records into its own folder. All outputs are made from that copy.

python scripts/write_index.py PLAN
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import write_index as main

if __name__ == "__main__":
    run_by_hand(main)
