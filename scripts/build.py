"""Write a workload's model in one scheme.

python scripts/build.py PLAN results/store/models/KEY/model.json
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import build as main

if __name__ == "__main__":
    run_by_hand(main)
