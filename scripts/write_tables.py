"""Write a study's summary, tables, profiles and manifest."""

import pickle
import sys

from npubench.report.files import write_tables

study, folder = pickle.load(sys.stdin.buffer)
write_tables(study, folder)
