"""A language model gets all that the check and the build do for any other model."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import NPU, needs_qnn, plan_of, run_plan
from tiny_decoders import write_config

from npubench.backends.cpu.examine import CpuExamination
from npubench.errors import CellError
from npubench.specs import Target
from npubench.worker import pulse
from npubench.worker.check import check_model
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob

SWEEP = {"llm": "m", "params": {"context": 16, "chunk": 4}}


def check_job(scheme="fp32", **limit):
    write_config("m")
    spec = plan_of([SWEEP]).cells[0].cell.workload
    prepared, built = Path("workload"), Path("model")
    prepared.mkdir()
    built.mkdir()
    (workload,) = spec.kind.prepare(PrepareJob(spec=spec, folder=prepared, max_samples=3))
    shared = {"workload": workload, "workload_folder": prepared, "spec": spec}
    *_, model = spec.kind.build(BuildJob(scheme=scheme, folder=built, **shared, **limit))
    return CheckJob(target=Target(backend="cpu"), model=model, model_folder=built, **shared)


@pytest.mark.parametrize(("limit_s", "read"), [(None, 3), (0, 1)])
def test_a_slow_device_reads_the_passages_that_it_has_time_for(limit_s, read):
    *_, check = check_model(replace(check_job(), limit_s=limit_s))
    assert (check.samples, check.samples_left, check.accuracy.tokens) == (read, 3 - read, 15 * read)


def test_a_failed_allocation_is_explained_and_tried_again(monkeypatch):
    def fail(*_):
        raise RuntimeError("std::bad_alloc")

    monkeypatch.setattr(CpuExamination, "run", fail)
    with pytest.raises(CellError, match="ran out of memory") as caught:
        list(check_model(check_job()))
    assert caught.value.transient


def test_a_builds_error_does_not_depend_on_a_limit_that_its_key_leaves_out():
    assert check_job("w8", max_samples=1).model.accuracy.tokens == 3 * 15


def test_each_passage_and_layer_restarts_the_time_limit(monkeypatch):
    pulses = []
    monkeypatch.setattr(pulse, "listeners", [lambda *words: pulses.append(words)])
    check_job("w4")
    assert [words for words in pulses if words] == [("layer", n, "of", 2) for n in (1, 2)]
    # For each of three passages: one in prepare, and one for each of the build's runs.
    assert pulses.count(()) >= 3 * (1 + 6)


def test_an_option_that_one_graph_drops_is_dropped_for_both(monkeypatch):
    option, findings, targets = "session.disable_prepacking", CpuExamination.findings, []
    job = replace(check_job(), target=Target(backend="cpu", options={option: "1"}), max_samples=0)
    start, drops = CpuExamination.__init__, iter([{}, {option: "why"}, {}, {}])

    def started(self, target, *more):
        targets.append(target)
        start(self, target, *more)

    monkeypatch.setattr(CpuExamination, "__init__", started)
    monkeypatch.setattr(
        CpuExamination, "findings", lambda e: replace(findings(e), dropped_options=next(drops))
    )
    (check,) = check_model(job)
    assert check.dropped_options == {option: "why"}
    assert [option in target.options for target in targets] == [True, True, False, False]


@needs_qnn
def test_a_fallback_has_its_share_of_the_work():
    write_config("m")
    offloading = {**NPU, "options": {"offload_graph_io_quantization": 1}}
    scheme = {"name": "mixed", "base": "a16w8_per_channel", "keep_float": "head"}
    sweep = SWEEP | {"schemes": ["mixed", "dynamic"]}
    view = run_plan(plan_of([sweep], [offloading], schemes=[scheme], compile_only=True))
    fallen = view.summary[view.summary["status"] == "fallback"]
    assert len(fallen)
    assert fallen["cpu_macs_pct"].notna().all()
    assert all(result.check.basis.ms is None for result in view.study.results)
