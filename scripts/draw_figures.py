"""Draw the figures.

python scripts/draw_figures.py PLAN
"""

from npubench.workflow.context import run_by_hand
from npubench.workflow.steps import draw_figures as main

if __name__ == "__main__":
    run_by_hand(main)
