import pytest
from helpers import TINY, plan_of

from npubench.analysis.imported_findings import findings_of
from npubench.errors import InputError

# Made-up numbers, in benchmark_app's layout.
LOG = """\
[Step 1/11] Parsing and validating input arguments
[ INFO ] Device info:
[ INFO ] NPU
[ INFO ]   EXECUTION_DEVICES: ['(CPU)']
[Step 10/11] Measuring performance (Start inference asynchronously, 1 inference requests, limits)
[ INFO ] First inference took 90.00 ms
[Step 11/11] Dumping statistics report
[ INFO ] Execution Devices:['NPU']
[ INFO ] Count:            80 iterations
[ INFO ] Duration:         1010.00 ms
[ INFO ] Latency:
[ INFO ]    Median:        12.50 ms
[ INFO ]    Average:       12.60 ms
[ INFO ]    Min:           12.00 ms
[ INFO ] Throughput:   79.21 FPS
"""
GROUP = "[ INFO ] Latency for each data shape group:\n[ INFO ]    Median:     3.00 ms\n"
OLD = "Count:      80 iterations\nDuration:   1010.00 ms\nLatency:    12.50 ms\nThroughput: 79 FPS"


@pytest.mark.parametrize(
    ("log", "ms"),
    [
        (LOG, 12.5),
        (LOG.replace(" ms", " us"), 0.0125),
        (LOG.replace("Median:", "90 percentile:"), 12.6),
        (LOG.replace("[ INFO ] Throughput", GROUP + "[ INFO ] Throughput"), 12.5),
        (LOG.partition("Dumping statistics report")[2], 12.5),
        (OLD, 12.5),
        # With the device MULTI there is no latency, and the throughput is none.
        ("".join(line for line in LOG.splitlines(keepends=True) if " ms" not in line), None),
    ],
    ids=["plain", "us", "percentile", "groups", "end only", "2021", "multi"],
)
def test_the_time_is_the_whole_runs_median_or_else_its_mean(read, log, ms):
    reading = read(log)
    assert (reading.format, reading.latency_ms, reading.runs) == ("benchmark_app", ms, 80)


@pytest.mark.parametrize(
    ("printed", "device", "accelerator", "kinds"),
    [
        ("['NPU']", "NPU", "NPU", []),
        ("NPU", "NPU", "NPU", []),
        (" [ NPU ]", "NPU", "NPU", []),
        ("['GPU.1']", "GPU", "GPU", []),
        ("['(CPU)']", "CPU", None, ["unused"]),
        (" [ NPU CPU ]", "NPU+CPU", "NPU", ["fallback"]),
    ],
)
def test_the_device_is_the_one_that_ran_it(read, tmp_path, printed, device, accelerator, kinds):
    reading = read(LOG.replace("['NPU']", printed))
    assert reading.accelerator == accelerator
    assert [finding.topic for finding in findings_of(reading)] == kinds
    (row,) = plan_of([TINY], imported=[{"file": str(tmp_path / "file")}]).imported
    assert (row.device, row.reading.latency_ms) == (device, 12.5)


def test_a_log_without_execution_devices_claims_none(read):
    reading = read(LOG.replace("Execution Devices:['NPU']", ""))
    assert (reading.device, reading.accelerator, reading.device_ops) == ("", None, None)


def test_each_benchmark_keeps_its_own_device_and_time(read):
    failed = LOG.partition("[Step 10")[0] + "[ ERROR ] No compiler\n"
    reading = read(LOG + failed + LOG.replace("NPU", "CPU").replace("12.50", "50.00"))
    parts = [(part.device, part.latency_ms, part.device_ops) for part in reading.parts]
    assert parts == [("NPU", 12.5, None), ("CPU", 50, None)]
    assert "failed" in reading.notes[0]


def test_requests_that_wait_for_each_other_are_noted(read):
    assert "4 requests" in read(LOG.replace("1 inference", "4 inference")).notes[1]


@pytest.mark.parametrize(
    ("log", "said"),
    [(LOG.partition("2.50")[0], "cut off"), (LOG.replace("12.50", "0.00"), "is invalid")],
)
def test_a_log_without_a_time_is_refused(read, log, said):
    with pytest.raises(InputError, match=said):
        read(log)
