import pytest
from helpers import PUBLIC_DATA, needs_public_data

from npubench.profiles import ort_trace, qnn_csv

RUN = """\
0,BACKEND,{threads},COUNT,BACKEND,ROOT,Number of HVX threads used,
0,NODE,5,CYCLES,BACKEND,SUB-EVENT,Input OpId_2 (cycles),
UNKNOWN,NODE,70,CYCLES,BACKEND,SUB-EVENT,a,"b":OpId_16 (cycles),x;y
0,EXECUTE,99,US,BACKEND,ROOT,QNN (execute) time,
"""


@pytest.mark.parametrize(("threads", "silicon"), [(0, False), (4, True)])
def test_vector_threads_tell_a_chip_from_the_emulator(threads, silicon):
    profile = qnn_csv.read((2 * RUN.format(threads=threads)).splitlines())
    assert profile.silicon is silicon
    assert profile.executions == [[("Input", 5), ('a,"b"', 70)]] * 2


@needs_public_data
def test_a_real_chips_profile_is_recognised():
    with (PUBLIC_DATA / "qnn-profiles/npu_quant_profile.csv").open() as file:
        profile = qnn_csv.read(file)
    assert profile.silicon
    cycles = dict(profile.executions[-1])
    assert cycles["matmul_node"] / sum(cycles.values()) == pytest.approx(0.214, abs=0.001)


def test_a_trace_skips_the_first_run_and_counts_a_branch_once():
    def run(start, branch):
        def kernel(name, at, duration):
            event = {"name": f"{name}_kernel_time", "ts": start + at, "dur": duration}
            return event | {"args": {"op_name": name}}

        inner = kernel("Neg", 2, branch - 2)
        return [
            inner,
            kernel("If", 1, branch),
            kernel("Cast", 500, 3),
            {"name": "model_run", "ts": start},
        ]

    costs = ort_trace.operator_costs(run(0, 400) + run(1000, 10) + run(2000, 20))
    assert [(c.op_type, c.kind, c.cost) for c in costs] == [
        ("If", "compute", 15),
        ("Cast", "conversion", 3),
    ]
