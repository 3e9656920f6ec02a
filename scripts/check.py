"""Look at a model on a device, untimed: placement, precision, accuracy and profile.

python scripts/check.py PLAN results/store/checks/KEY.json
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import check as main

if __name__ == "__main__":
    run_by_hand(main)
