"""What an NPU really delivers on a workload, and why."""

import os

# Both libraries upload usage data unless told otherwise before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
