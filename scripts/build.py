"""Write one workload's model in one scheme."""

from npubench.worker.build import build_model
from npubench.worker.serve import serve

serve(build_model)
