"""Write a workload: its float model, its inputs and its right answers.

python scripts/prepare.py PLAN results/store/workloads/KEY/workload.json
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import prepare as main

if __name__ == "__main__":
    run_by_hand(main)
