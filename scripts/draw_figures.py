"""Draw a study's figures."""

from npubench.report.figures.draw import draw_figures
from npubench.workflow.publishing import publish

publish(draw_figures)
