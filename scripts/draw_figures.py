"""Draw the figures.

python scripts/draw_figures.py PLAN

The work is in src/npubench/report/.
"""

from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish("figures")


if __name__ == "__main__":
    run_by_hand(main)
