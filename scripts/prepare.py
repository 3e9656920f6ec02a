"""Write one workload: its float model, inputs and right answers."""

from npubench.worker.prepare import prepare_workload
from npubench.worker.serve import serve

serve(prepare_workload)
