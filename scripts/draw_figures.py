"""Draw a study's figures."""

import sys

# seaborn loads these if it can, which takes over a second, for kinds of plot that we never draw.
sys.modules.update(dict.fromkeys(["scipy.cluster", "scipy.stats"]))  # type: ignore[arg-type]

from npubench.report.figures.draw import draw_figures  # noqa: E402
from npubench.workflow.publishing import publish  # noqa: E402

publish(draw_figures)
