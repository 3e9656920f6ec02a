"""Check one model on one device: placement, precision, accuracy and profile."""

from npubench.worker.check import check_model
from npubench.worker.serve import serve

serve(check_model)
