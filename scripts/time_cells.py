"""Time the rounds that the plan lacks, each in a fresh process, and then measure energy.

python scripts/time_cells.py PLAN
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.rounds import time_cells as main

if __name__ == "__main__":
    run_by_hand(main)
