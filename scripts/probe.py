"""Find out whether a device is there, and whether it is real or emulated."""

from npubench.worker.probe import probe_device
from npubench.worker.serve import serve

serve(probe_device)
