"""What this process and the others use of the machine."""

import re
import sys
import time
from pathlib import Path

import psutil

from npubench.hardware import sysfs

# Waiting is no work, and a guest's time is in `user` already. Windows' last two are in `system`.
_NOT_BUSY = ("idle", "iowait", "guest", "guest_nice", "interrupt", "dpc")


def others_cpu_s() -> float:
    """A counter of the processor time that went to anything but this process."""
    times = psutil.cpu_times()._asdict()
    return float(sum(s for name, s in times.items() if name not in _NOT_BUSY)) - time.process_time()


def peak_memory_bytes() -> int | None:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss would start from the size of the parent.
    match = re.search(r"VmHWM:\s*(\d+) kB", sysfs.text(Path("/proc/self/status")))
    return int(match[1]) * 1024 if match else None
