"""Draw the figures.

python scripts/draw_figures.py PLAN
"""

from npubench.report.figures.draw import draw_figures
from npubench.workflow.context import Context, run_by_hand


def main(context: Context) -> None:
    context.publish(draw_figures)


if __name__ == "__main__":
    run_by_hand(main)
