"""Draw a study's figures."""

import pickle
import sys

from npubench.report.figures.draw import draw_figures

study, folder = pickle.load(sys.stdin.buffer)
draw_figures(study, folder)
