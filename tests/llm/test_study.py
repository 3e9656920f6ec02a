import csv
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from calibration import decoders
from helpers import CPU, NPU, ROOT, command, needs_qnn, plan_of, run_plan
from safetensors.numpy import save_file
from tiny_decoders import tensors_of, write_checkpoint, write_config, write_tokenizer

from npubench.analysis.llm import fit, published, rates
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.published import read
from npubench.analysis.view import View
from npubench.backends.qnn import BACKEND, PREDICTOR
from npubench.report.figures.llm import llm
from npubench.report.terminal import closing
from npubench.specs import Target
from npubench.store.records import Ceiling

PUBLISHED = read(PREDICTOR.folder / "published_llm.csv", published.PublishedRates)
RATES = ["prefill_tokens_per_s", "decode_tokens_per_s", "first_token_ms"]
TIMING = {"rounds": 2, "iterations": 3, "warmup": 1}
SMALL = {"context": 32, "chunk": 8}


def table(study, name="llm"):
    with Path(f"results/{study}/tables/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@needs_qnn
@pytest.mark.slow
def test_the_command_times_the_cpu_and_checks_the_npu_on_text():
    write_tokenizer(write_checkpoint("my model", "qwen3"))
    Path("t.txt").write_text("It was a bright cold morning, and the NPU was idle. " * 2, "utf-16")
    flags = "--context", 32, "--rounds", 2, "--text", "t.txt", "--min-snr-db", 20, "--name", "s"
    done = command("llm", "my model", *flags)
    assert done.returncode == 0, done.stderr
    rows = {row["scheme"]: row for row in table("s")}
    assert list(rows["w8"])[:10] == [
        *("model", "scheme", "device", "context", *RATES),
        *(f"predicted_{name}" for name in RATES),
    ]
    cpu, npu = rows["w8"], rows["a16w8_per_channel"]
    assert (cpu["status"], cpu["evidence"], npu["status"], npu["evidence"]) == (
        *("ok", "measured"),
        *("ok", "emulated"),
    )
    times = {
        r["scenario"]: float(r["latency_ms"])
        for r in table("s", "../summary")
        if r["scheme"] == "w8"
    }
    assert [float(cpu[name]) for name in RATES] == pytest.approx(
        [16_000 / times["prefill"], 1000 / times["decode"], times["prefill"]], rel=1e-3
    )
    assert float(cpu["decode_lo_tokens_per_s"]) <= float(cpu["decode_tokens_per_s"])
    assert [npu[name] for name in RATES] == ["", "", ""]
    assert not any(row["predicted_decode_tokens_per_s"] for row in rows.values())
    assert {row["cpu_ops"] for row in table("s", "placement")} == {"0"}
    narrow = rows["a16w4_blocks"]
    assert float(npu["top1_agreement"]) > 0.9 > float(narrow["top1_agreement"])
    assert narrow["status"] == "inaccurate"
    assert "Tried `--scheme a16w8_per_channel`" in narrow["reason"]
    assert "over 104 tokens of t.txt" in Path("results/s/report.md").read_text("utf-8")
    assert Path("results/s/figures/llm.png").exists()


@needs_qnn
@pytest.mark.slow
def test_large_activations_do_not_overflow_fp16_on_the_npu():
    weights = tensors_of(write_config("m", "llama3"))
    # Its square is far beyond 65,504.
    weights["model.embed_tokens.weight"] *= 4000
    save_file(weights, "m/model.safetensors")
    sweep = {"llm": "m", "params": SMALL, "schemes": ["fp32", "fp16"]}
    rows = run_plan(plan_of([sweep], [NPU], accuracy={"max_samples": 1})).summary
    assert list(rows["status"]) == ["ok", "ok"]
    assert list(rows["precision"]) == ["fp16", "fp16"]
    assert rows["snr_db"].min() > 40


@pytest.mark.slow
def test_a_prediction_needs_only_a_name_and_can_be_made_again():
    done = command("llm", "llama3_8b", "--predict-only", "--context", 4096, "--name", "s")
    assert done.returncode == 0, done.stderr
    rows = {row["predicted_for"]: row for row in table("s")}
    assert rows.keys() == fit.shipped(BACKEND.vendor).chips.keys()
    own = rows["x_elite"]
    assert (own["status"], own["evidence"], own["decode_tokens_per_s"]) == ("unchecked", "", "")
    # Qualcomm measured 9.96 to 11.7 for five checkpoints, and 564 to 619.
    assert float(own["predicted_decode_tokens_per_s"]) == pytest.approx(10.6, rel=0.1)
    assert float(own["predicted_prefill_tokens_per_s"]) == pytest.approx(600, rel=0.1)
    # Half a byte for each of 6.98 billion, a head of 0.53, twice that table, and a cache of 0.27.
    assert int(own["memory_bytes"]) == pytest.approx(5.33e9, rel=0.01)
    assert float(own["decode_ceiling"]) == pytest.approx(135 / 4.28, rel=0.01)
    assert {row["unit"] for row in table("s", "llm_imported")} == {"CPU", "GPU", "NPU"}
    assert "is predicted to generate" in done.stdout
    assert not Path("results/store/models").exists()
    assert command("plan", "results/s/study.yaml").returncode == 0


@pytest.fixture
def timed():
    write_config("m", num_hidden_layers=4)
    sweep = {"llm": "m", "params": SMALL | {"layers": [1, 4]}, "schemes": "w8"}
    devices = [CPU, {**CPU, "name": "one", "modes": "single"}]
    return run_plan(
        plan_of([sweep], devices, timing=TIMING, accuracy={"max_samples": 1}), timed=True
    )


@pytest.mark.slow
def test_parts_verdicts_and_a_real_chips_words(timed, monkeypatch):
    part, whole = (timed.llm[timed.llm["layers_built"] == layers] for layers in (1, 4))
    decoded = timed.summary.query("scenario == 'decode' and layers == 1")["latency_ms"]
    assert list(part["extrapolated_decode_tokens_per_s"]) == pytest.approx(list(250 / decoded))
    assert part[RATES].isna().all(axis=None)
    assert whole[RATES].notna().all(axis=None)
    assert (set(part["evidence"]), set(whole["evidence"])) == ({"extrapolated"}, {"measured"})
    assert "Only 1 of its 4 layers" in part["reason"].iloc[0]
    assert list(whole["decode_verdict"].notna()) == [False, True]
    assert set(timed.verdicts["scenario"]) == {"prefill", "decode"}
    said = headlines(timed)["tokens"]
    assert said.count(" generated ") == said.count("extrapolated from 1 of its 4 layers") == 2
    printed = " ".join(closing(timed, Path()).split())
    assert "is unknown, since it ran with seeded (random) weights" in printed
    assert "is unknown, since only a part of it was built" in printed

    ceilings = {("cpu", "all"): Ceiling(gops={"int8": 100}, gb_per_s=10)}
    known = View(replace(timed.study, ceilings=ceilings))
    row = known.llm.query("layers_built == 4 and device == 'cpu'").iloc[0]
    # 129,024 weights of 9 bits, and on average 28 tokens of 256 bytes in the cache.
    assert row["decode_ceiling"] == pytest.approx(10e9 / 152_320)
    # The layers' 122,880 weights, and 512 multiply-adds for each of 12 earlier tokens.
    assert row["prefill_ceiling"] == pytest.approx(100e9 / 2 / 129_024)
    assert row["decode_gb_per_s"] / 10 == pytest.approx(row[RATES[1]] / row["decode_ceiling"])
    assert "% of its measured bandwidth" in headlines(known)["expected"]
    assert "ceiling from measured peaks: cpu, w8" in set(llm(known).data["series"])

    def on_chip(result):
        target = Target(backend="qnn", chip="x_elite", silicon=True)
        cell = replace(
            result.cell, scheme="a16w4", device=replace(result.cell.device, target=target)
        )
        rounds = tuple(replace(r, samples_ns=(10**8,) * len(r.samples_ns)) for r in result.rounds)
        return replace(result, cell=cell, rounds=rounds)

    wide = replace(
        fit.shipped(BACKEND.vendor), parameters=(1, 10**9), contexts=(32, 512), layers=(1, 36)
    )
    monkeypatch.setattr(fit, "shipped", lambda _: wide)
    chip = View(replace(timed.study, results=list(map(on_chip, timed.study.results))))
    assert re.match("The 10.0 tokens a second of .* are below", headlines(chip)["expected"])
    drawn = llm(chip).data
    assert set(drawn["evidence"]) == {
        "measured",
        "extrapolated",
        "predicted",
        "ceiling",
        "imported",
    }
    assert set(drawn.query("evidence == 'measured' and phase == 'decode'")["tokens_per_s"]) == {10}


@pytest.mark.slow
def test_agreement_on_seeded_tokens_never_passes_for_quality():
    write_tokenizer(write_checkpoint("m"))
    seeded = {"llm": "m", "params": SMALL | {"weights": "seeded"}, "schemes": "w4"}
    plan = plan_of(
        [seeded, {"llm": "m", "params": SMALL, "schemes": "w8"}],
        timing=TIMING,
        accuracy={"max_samples": 1},
    )
    said = headlines(run_plan(plan, timed=True))["quality"]
    assert "in w8 on the CPU" in said
    assert "w4" not in said


def test_predictions_say_where_they_do_not_hold():
    sweep = {
        "llm": ["qwen3_4b", "smollm2_135m"],
        "schemes": ["a16w4", "fp16"],
        "predict_only": True,
    }
    view = run_plan(plan_of([sweep], [{**NPU, "chip": ["8gen2", "qcs9100"]}]))
    rows = view.llm.set_index(["model", "scheme", "device"])
    reasons = rows["prediction_reason"]
    assert "too few rates" in reasons["qwen3_4b", "a16w4", "npu 8gen2"].lower()
    assert "only for a16w4" in reasons["qwen3_4b", "fp16", "npu qcs9100"]
    assert "0.13 billion parameters" in reasons["smollm2_135m", "a16w4", "npu qcs9100"]
    assert pd.isna(reasons["qwen3_4b", "a16w4", "npu qcs9100"])
    assert list(rows["predicted_for"].dropna()) == ["qcs9075"]
    assert set(rates.imported(view.llm)["chip"]) == {"qcs9075"}
    assert llm(view).title.startswith("At a context of 512, the NPU of the QCS9075 is predicted")


def predicted_on_a_phone(model, context):
    sweep = {"llm": model, "params": {"context": context}, "schemes": "a16w4"}
    return run_plan(plan_of([sweep], [{**NPU, "chip": "8elite"}], predict_only=True))


LLAMA_405B = {"num_hidden_layers": 126, "hidden_size": 16_384, "intermediate_size": 53_248}
LLAMA_405B |= {"num_attention_heads": 128, "num_key_value_heads": 8, "vocab_size": 128_256}
# Every head has its own keys and values, so the cache is four times that of Llama 3.
LLAMA2_7B = {"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 11_008}
LLAMA2_7B |= {"num_attention_heads": 32, "num_key_value_heads": 32, "vocab_size": 32_000}


@pytest.mark.parametrize(
    ("model", "context", "reason"),
    [
        ("405b", 512, "It needs 207 GB of memory"),
        ("7b", 4096, "Its cache holds 1.1 GB"),
        ("llama3_1b", 8192, "Its context is 8,192 tokens"),
    ],
)
def test_nothing_is_predicted_for_what_may_not_fit_or_was_not_validated(model, context, reason):
    write_config("405b", "llama3", **LLAMA_405B)
    write_config("7b", "llama3", **LLAMA2_7B)
    view = predicted_on_a_phone(model, context)
    for rows in (view.llm, rates.across_chips(view.llm)):
        assert rows.filter(like="predicted_").isna().all(axis=None)
        assert rows["prediction_reason"].str.startswith(reason).all()
    drawn = llm(view)
    assert "predicted" not in set(drawn.data.query(f"context == {context}")["evidence"])
    printed = closing(view, Path())
    assert reason in " ".join(printed.split())
    assert not re.search(
        "predicted to|prediction is|90% band", printed + drawn.title + str(headlines(view))
    )


def test_every_predicted_rate_names_its_runtime():
    view = predicted_on_a_phone("llama3_8b", [4096, 2**15])
    assert list(view.llm["predicted_runtime"].dropna()) == ["GenieX"]
    assert set(rates.imported(view.llm)["runtime"]) == {"GenieX", "llama.cpp"}
    assert "GenieX" in closing(view, Path())
    view = predicted_on_a_phone("llama3_8b", 4096)
    drawn = llm(view)
    for said in (closing(view, Path()), headlines(view)["tokens"], drawn.caption):
        assert {"GenieX", "Genie"} <= set(re.findall(r"\w+", said))
    assert "GenieX" in drawn.title


def test_the_fit_and_its_errors_in_the_manual_come_from_the_published_rates():
    again, shipped = decoders.fitted(PUBLISHED), fit.shipped(BACKEND.vendor)
    assert replace(again, chips={}) == replace(shipped, chips={})
    for chip, phases in again.chips.items():
        for phase, own in phases.items():
            assert own.coefficients == pytest.approx(shipped.chips[chip][phase].coefficients, 1e-2)
    assert decoders.scores(PUBLISHED) in (ROOT / "docs/validation.md").read_text("utf-8")


def test_an_architecture_has_no_part_in_its_own_prediction():
    rows = [r for r in PUBLISHED if (r.chip, r.runtime) == ("x_elite", "GenieX")]
    doubled = [
        replace(r, decode_tokens_per_s=2 * r.decode_tokens_per_s)
        if r.architecture == "qwen3_4b"
        else r
        for r in rows
    ]
    before, after = (
        [
            ratio
            for r, ratio in decoders.left_out(own, "decode").items()
            if r.architecture == "qwen3_4b"
        ]
        for own in (rows, doubled)
    )
    assert [2 * ratio for ratio in after] == pytest.approx(before)
