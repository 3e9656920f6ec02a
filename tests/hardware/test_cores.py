import struct
import subprocess
import sys

import psutil
import pytest
from helpers import dense, save

from npubench.backends.cpu import modes
from npubench.errors import CellError, InputError
from npubench.hardware import cores


def clusters(found):
    return [sorted(core.number for core in cores.cluster(name, found)) for name in cores.CLUSTERS]


def tree(root, file, values):
    for number, value in enumerate(values):
        path = root / f"devices/system/cpu/cpu{number}" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
    return list(cores.of_sysfs(root))


def test_linux_clusters_come_from_capacities_or_else_from_clocks(tmp_path):
    phone = tree(tmp_path / "phone", "cpu_capacity", [300, 300, 850, 870, 870, 1024])
    assert clusters(phone) == [[5], [2, 3, 4], [0, 1]]
    tree(tmp_path, "cpu_capacity", [1024] * 4)
    hybrid = tree(tmp_path, "cpufreq/cpuinfo_max_freq", [5000, 4900, 3700, 3700])
    assert sorted(core.number for core in cores.cluster("big", hybrid)) == [0, 1]
    with pytest.raises(CellError, match="no middle cluster"):
        cores.cluster("middle", hybrid)
    with pytest.raises(CellError, match=r"no little cluster.*\(0-1\) as all alike"):
        cores.cluster("little", cores.cluster("big", hybrid))


def test_windows_clusters_come_from_efficiency_classes():
    data = b"".join(
        struct.pack("<IIIHBBBBB13x", 32, 0, 256 + n, 0, n, n // 2, 0, 0, grade)
        for n, grade in enumerate([2, 2, 1, 0, 0])
    )
    assert clusters(list(cores.parse_cpu_sets(data))) == [[0, 1], [2], [3, 4]]


@pytest.mark.parametrize(
    ("given", "settled"),
    [
        ("4", "threads_4"),
        ("Big", "big"),
        ("little_threads_2", "little_threads_2"),
        ("cores_6,0-2,3", "cores_0-3+6"),
        ("mask_0xF0_threads_1", "mask_0xf0_threads_1"),
    ],
)
def test_modes_as_people_spell_them(given, settled):
    assert modes.validate(given) == settled


@pytest.mark.parametrize("given", ["cores_", "mask_0", "cores_a", "all_threads_2", "0", "huge", ""])
def test_a_mode_that_means_nothing_is_refused(given):
    with pytest.raises(InputError):
        modes.validate(given)


_THREADS_CORES = """
import os, sys, numpy, pathlib
from npubench.backends.catalog import BACKENDS
from npubench.specs import Target
import onnxruntime
before = set(os.listdir("/proc/self/task"))
feed = {"x": numpy.ones((4, 32), "f")}
runner = BACKENDS["cpu"].load(Target(backend="cpu"), sys.argv[1], pathlib.Path(sys.argv[2]), feed)
for thread in {str(os.getpid()), *os.listdir("/proc/self/task")} - (before - {str(os.getpid())}):
    print(*os.sched_getaffinity(int(thread)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads each thread's affinity from /proc")
def test_the_runtimes_threads_stay_on_the_cores_that_were_asked_for(tmp_path):
    last = psutil.Process().cpu_affinity()[-1]
    arguments = [f"mask_{1 << last:#x}_threads_3", save(tmp_path / "m.onnx", dense())]
    lines = subprocess.check_output([sys.executable, "-c", _THREADS_CORES, *arguments], text=True)
    assert len(lines.splitlines()) >= 3
    assert set(lines.splitlines()) == {str(last)}
    with pytest.raises(CellError, match="no usable core 4000"):
        modes.resolve("cores_4000")
