"""Find where a device would run each operator of a workload, for `npubench inspect`."""

from npubench.worker.place import place_workload
from npubench.worker.serve import serve

serve(place_workload)
