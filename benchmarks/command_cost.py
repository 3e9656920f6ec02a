"""Time and peak memory of one `npubench` command, for the other benchmarks."""

import subprocess
import sys
import time

_MEASURED = """
import atexit, sys, psutil
from npubench.cli.main import main
def peak():
    if sys.platform == "linux":
        return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def cost(*arguments: object) -> tuple[float, float]:
    """Seconds and megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    peak = int(subprocess.run(command, capture_output=True, check=True).stderr)
    return time.perf_counter() - start, peak / 1e6
