"""Time one cell for one round."""

from npubench.worker.timing import time_round
from npubench.worker.serve import serve

serve(time_round)
