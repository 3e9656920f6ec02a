from dataclasses import replace

import pytest
from made_up import CPU, NPU, accuracy_of, result, study

from npubench.analysis import ceilings
from npubench.analysis.view import View
from npubench.finding import Finding
from npubench.specs import Gate
from npubench.store.records import Ceiling, Estimate, Operator, Traffic


def found(*results, cell=0, **more):
    table = View(replace(study(*results), **more)).findings
    return {row.kind: row for row in table[table.index == cell].itertuples()}


def sized(one, least_bytes=18_108_000):
    return replace(one, model=replace(one.model, least_bytes=least_bytes))


def test_the_originals_gap_is_called_unexplained_and_ranked_by_cost():
    findings = found(sized(result(NPU, 12.05)))
    assert list(findings) == ["compute", "unexplained", "io", "compute_bound"]
    # 0.154 ms at 45 TOPS, and 40% for moving inputs and outputs.
    assert findings["unexplained"].cost_pct == pytest.approx(100 - 1.27 - 40, abs=0.1)
    near_the_peak = found(sized(result(NPU, 0.3), 4 * 10**7))
    assert "memory_bound" in near_the_peak
    assert "unexplained" not in near_the_peak


def test_a_rate_above_the_peak_or_a_time_that_ignores_size_is_doubted_first():
    assert next(iter(found(result(NPU, 0.1)))) == "too_fast"
    assert (
        "4.0x less work" in found(result(NPU, 12, k=256), result(NPU, 12, k=64))["too_fast"].detail
    )
    assert "too_fast" not in found(result(NPU, 12, k=256), result(NPU, 4, k=64))


def test_without_a_chip_costs_come_from_the_compiler_and_never_the_emulators_profile():
    def emulated(ms, scheme, **check):
        estimate = Estimate(chip="sa8255", ms=ms)
        return result(NPU, 1, scheme=scheme, evidence="emulated", estimate=estimate, **check)

    product = Operator(name="p", op_type="MatMul", on_cpu=False, matrix_sizes=(1500, 256, 64))
    traffic = Traffic(read_bytes=100, write_bytes=100, spill_bytes=50, fill_bytes=50)
    slow = emulated(10.0, "u8", traffic=traffic, operators=(product,), precision="fp16")
    findings = found(slow, emulated(1.0, "u8_io"))
    assert list(findings) == ["conversion", "spill", "off_tile", "precision"]
    assert (findings["conversion"].cost_pct, findings["conversion"].cost_of) == (
        90,
        "estimated time",
    )
    assert findings["spill"].cost_pct == 50
    assert findings["off_tile"].detail.endswith(": 1500.")
    assert {finding.evidence for finding in findings.values()} == {"compiled"}


def test_a_fallback_names_its_partitions_and_an_operator():
    fallen = Operator(name="d", op_type="Det", on_cpu=True, refusal=Finding("no_reason"))
    operators = (fallen, *[Operator(name="n", op_type="Abs", on_cpu=False)] * 3)
    finding = found(result(NPU, 12, operators=operators, partitions=2))["fallback"]
    assert finding.cost_pct == 25
    assert "into 2 parts. Det 'd': The provider gave no reason." in finding.detail


def test_ceilings_take_the_best_right_answer_and_only_large_streams():
    def cell(name, ms, **more):
        return result(CPU, ms, mode="all", name=name, **more)

    wrong = accuracy_of(0)
    results = [cell("chain", 69.12), cell("chain", 100), cell("chain", 1, accuracy=wrong)]
    results += [sized(cell("stream", 10), 10**8), sized(cell("stream", 0.001), 10**5)]
    ceiling = ceilings.raised(Ceiling(gops={"fp32": 7}), [*results, cell("dispatch", 0.01)], Gate())
    assert ceiling.gops == pytest.approx({"fp32": 7, "int8": 100})
    assert (ceiling.gb_per_s, ceiling.floor_ms) == pytest.approx((10, 0.01))

    known = {"ceilings": {("cpu", "all"): ceiling}}
    view = View(replace(study(cell("matmul", 138.24)), **known))
    assert view.summary["ceiling_pct"][0] == pytest.approx(50)
    assert found(cell("matmul", 0.02), **known)["dispatch"].cost_pct == pytest.approx(50)
