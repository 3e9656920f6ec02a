"""Write a study's report."""

import pickle
import sys

from npubench.report.pages import write_pages

study, folder = pickle.load(sys.stdin.buffer)
write_pages(study, folder)
