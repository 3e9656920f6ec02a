import json

import pytest
from profile_samples import (
    HEADER,
    LOGCAT,
    NCNN,
    PERF_TEST,
    QHAS,
    TENGINE,
    VELA_CONSOLE,
    VELA_LAYERS,
    VELA_SUMMARY,
    VIEWER_TEXT,
    qnn_run,
)

from npubench.analysis.findings import shares
from npubench.errors import InputError

INVALID = ["0", "0.00", "-3.50", "nan", "-nan", "inf"]
NODE = '{"cat": "Node", "name": "a_kernel_time", "ts": 1, "dur": 5}'


def says_invalid(text):
    return "invalid" in text and "cut off" not in text


@pytest.mark.parametrize("time", INVALID)
@pytest.mark.parametrize(
    ("sample", "valid"),
    [
        (TENGINE, "90.62"),
        (PERF_TEST, "12.5"),
        (LOGCAT.splitlines()[-1], "1.5e+04"),
        (HEADER + "0,EXECUTE,77,US,BACKEND,ROOT,QNN (execute) time\n", "77"),
        (HEADER + "0,BACKEND,77,US,BACKEND,ROOT,Simulated (Accelerator exec time us)\n", "77"),
        ('[{"cat": "Session", "name": "model_run", "dur": 77}]', "77"),
    ],
    ids=["tengine", "perf_test", "litert", "qnn", "qnn estimate", "trace"],
)
def test_a_file_with_only_an_invalid_time_is_refused(read, sample, valid, time):
    with pytest.raises(InputError) as caught:
        read(sample.replace(valid, time))
    assert says_invalid(str(caught.value).partition("file: ")[2])


@pytest.mark.parametrize("time", INVALID)
@pytest.mark.parametrize(
    ("sample", "valid"),
    [
        (LOGCAT, "1.5e+04"),
        (HEADER + qnn_run(77, 1), "77"),
        (VIEWER_TEXT, "2500"),
        (QHAS.replace("2500", '"2500"'), "2500"),
        (VELA_CONSOLE.replace("13.93", "inf"), "71.80"),
    ],
    ids=["litert", "qnn", "viewer", "qhas", "vela"],
)
def test_the_rest_of_a_file_survives_an_invalid_time(read, sample, valid, time):
    reading = read(sample.replace(valid, time))
    assert (reading.latency_ms, reading.estimate_ms) == (None, None)
    assert reading.device_ops == read(sample).device_ops
    assert says_invalid(" ".join(reading.notes))


@pytest.mark.parametrize("time", INVALID)
def test_other_rows_and_runs_keep_their_times(read, time):
    first, second = read(NCNN.replace("2.00", time)).parts
    assert (first.latency_ms, second.latency_ms) == (None, 5)
    assert says_invalid(first.notes[0])
    reading = read(HEADER + "".join(qnn_run(us, 60) for us in (9000, 2000, time, 4000)))
    assert (reading.latency_ms, reading.device_ops) == (3, 2)
    assert says_invalid(reading.notes[0])


@pytest.mark.parametrize("time", [-4, float("nan"), float("inf")])
def test_an_operators_invalid_time_is_in_no_share(read, time):
    reading = read(HEADER + qnn_run(9, 1) + qnn_run(9, time) + qnn_run(9, 60))
    assert shares(reading.operators)["conversion"] == pytest.approx(0.6)
    node = json.loads(NODE)
    run = [node, node | {"name": "b_kernel_time", "dur": time}, {"name": "model_run", "dur": 9}]
    reading = read(json.dumps([*run, {"name": "model_run", "dur": time}, *run]))
    assert (reading.latency_ms, [cost.name for cost in reading.operators]) == (0.009, ["a"])
    assert sum(map(says_invalid, reading.notes)) == 2
    for table in (
        VELA_LAYERS.replace("750.0", str(time)),
        VELA_SUMMARY.replace("0.0125", str(time)),
    ):
        with pytest.raises(InputError, match=r"which is (an )?invalid"):
            read(table)
