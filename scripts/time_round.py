"""Time one cell for one round."""

from npubench.worker.serve import serve
from npubench.worker.timing import time_round

serve(time_round)
