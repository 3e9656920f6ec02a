from dataclasses import replace

import pytest
from decoder_builds import build_job, built, spec_of
from helpers import CPU, NPU, needs_qnn, plan_of, run_plan
from safetensors.numpy import save_file
from tiny_decoders import tensors_of, write_checkpoint, write_config, write_tokenizer

from npubench import gate
from npubench.errors import CellError
from npubench.models.schemes.catalog import SCHEMES
from npubench.specs import Gate
from npubench.store.records import Accuracy, OutputError, Workload
from npubench.worker import pulse
from npubench.worker.decoder import build


def on_text():
    write_tokenizer(write_checkpoint("m", "llama3"))
    return spec_of("m")


def in_scheme(spec, base, gate=None, **fields):
    scheme = replace(SCHEMES[base], **fields)
    return built(spec, base, definition=scheme, fused=base == "w4", gate=gate or Gate()).model


@pytest.mark.parametrize("base", ["w4", "a16w4", "a16w4_blocks"])
def test_four_bits_are_rounded_by_gptq_unless_the_scheme_says_otherwise(base):
    spec = on_text()
    usual, nearest = in_scheme(spec, base), in_scheme(spec, base, rounding="nearest")
    assert usual.accuracy.kl_divergence < 0.8 * nearest.accuracy.kl_divergence


@pytest.mark.parametrize("base", ["w4", "a16w4_blocks"])
def test_the_matrix_that_suffers_most_is_the_first_to_stay_in_eight_bits(base):
    weights = tensors_of(write_config("m", "llama3"))
    for name in (name for name in weights if name.endswith(("o_proj.weight", "down_proj.weight"))):
        weights[name] /= 1 if "1.self_attn" in name else 30
    save_file(weights, "m/model.safetensors")
    plain, mixed = (in_scheme(spec_of("m"), base, wider_share=share) for share in (0, 0.25))
    assert mixed.widened[0].startswith("layers.1/")
    assert {"layers.1/v", "layers.1/o"} <= set(mixed.widened)
    assert 0.2 < mixed.wider_share <= 0.25
    assert mixed.scheme_snr_db > plain.scheme_snr_db + 6


@pytest.mark.parametrize(("base", "weights"), [("w4", "u4"), ("a16w8", "u8")])
def test_a_scheme_that_converts_the_whole_model_takes_gptq_too(base, weights):
    spec = on_text()
    nearest, gptq = (
        in_scheme(spec, base, weights=weights, rounding=r) for r in ("nearest", "gptq")
    )
    assert gptq.accuracy.kl_divergence < nearest.accuracy.kl_divergence


def test_auto_widens_only_as_far_as_the_gate_needs():
    spec = on_text()
    easy, hard = (
        in_scheme(spec, "w4", Gate(min_snr_db=db, min_top1_agreement=0.1), wider=("auto",))
        for db in (5, 17)
    )
    assert (easy.wider_share, easy.scheme_snr_db < 17) == (0, True)
    assert (0 < hard.wider_share < 1, hard.scheme_snr_db >= 17) == (True, True)


@pytest.mark.parametrize(
    ("base", "fields", "said"),
    [
        ("w4", {"wider": ("layers.9/q",)}, "no matrix of that name"),
        ("a16w4_blocks", {"keep_float": ("layers.9",)}, "no operator of that"),
        ("a16w8", {"wider": ("auto",)}, "need a scheme like a16w4_blocks"),
    ],
)
def test_a_scheme_that_cannot_be_followed_is_refused(base, fields, said):
    with pytest.raises(CellError, match=said):
        in_scheme(on_text(), base, **fields)


def test_a_stopped_build_goes_on_from_its_last_layer_to_the_same_model(monkeypatch):
    job, heard = build_job(on_text(), "w4", fused=True), []
    next(build.build_model(job))
    whole = (job.folder / "weights.bin").read_bytes()

    def stop_once(*words):
        heard.extend(words[1:2])
        if heard == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(pulse, "listeners", [stop_once])
    with pytest.raises(KeyboardInterrupt):
        next(build.build_model(job))
    next(build.build_model(job))
    assert heard == [1, 2, 2]
    assert (job.folder / "weights.bin").read_bytes() == whole
    assert not list(job.workload_folder.glob("rounding*"))


@pytest.mark.parametrize(
    ("kept", "on_text", "limit", "passes"),
    [
        (0.62, True, None, False),
        (0.8, True, None, True),
        (0.62, True, 0.6, True),
        (0.62, False, None, True),
    ],
)
def test_the_default_gate_fails_a_model_that_keeps_62_percent(kept, on_text, limit, passes):
    logits = OutputError(name="logits", snr_db=30, top1_agreement=kept)
    accuracy = Accuracy(mae=1, max_error=1, snr_db=30, outputs=(logits,))
    own = gate.for_workload(Workload(shows_quality=on_text), Gate(min_top1_agreement=limit))
    assert gate.passes(accuracy, own) == passes


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize("family", ["phi4", "gemma2", "gemma3"])
def test_blocks_run_wholly_on_the_npu_as_they_do_in_exact_arithmetic(family):
    write_checkpoint("m", family)
    mixed = {"name": "mixed", "base": "a16w4_blocks", "wider_share": 0.25}
    sweep = {"llm": "m", "params": {"context": 32, "chunk": 8}, "schemes": "mixed"}
    view = run_plan(plan_of([sweep], [NPU], schemes=[mixed], accuracy={"max_samples": 8}))
    (row,) = view.summary.itertuples()
    assert (row.status, row.cpu_ops, row.precision) == ("ok", 0, "int16xint4+int16xint8")
    assert row.snr_db == pytest.approx(row.scheme_snr_db, abs=1)


def test_only_the_npu_gets_the_options_that_blocks_need():
    write_config("m")
    cells = plan_of([{"llm": "m", "schemes": ["a16w4_blocks", "a16w4"]}], [NPU, CPU]).cells
    having = {
        (e.cell.scheme, e.cell.device.name)
        for e in cells
        if "block_quant" in str(e.cell.device.target)
    }
    assert having == {("a16w4_blocks", "npu")}
