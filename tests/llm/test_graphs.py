import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from decoder_builds import built, spec_of
from safetensors.numpy import save_file
from tiny_decoders import (
    CHAT_WORDS,
    FAMILIES,
    KEPT,
    LOGITS_FILE,
    TOKENS,
    tensors_of,
    write_chat_tokenizer,
    write_checkpoint,
    write_config,
    write_shards,
    write_tokenizer,
)

from npubench.errors import CellError
from npubench.models.decoder import sizes
from npubench.models.decoder.forward import forward
from npubench.models.decoder.known import ARCHITECTURES
from npubench.specs import Scheme
from npubench.worker import tensors
from npubench.worker.decoder import prepare, quality, timing
from npubench.worker.jobs import RoundJob


def greedy(loop, prompt, count):
    chosen = [loop.prefill(prompt).argmax()]
    while len(chosen) < count:
        chosen.append(loop.decode(chosen[-1]).argmax())
    return chosen


def logits_of(folder):
    return forward(prepare.read_weights(spec_of(folder)), TOKENS)


def loop_of(job):
    return timing.open_generation(job, "all")[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_and_both_forms_give_the_logits_of_transformers(family):
    spec = spec_of(write_checkpoint("m", family))
    right = forward(prepare.read_weights(spec), TOKENS)
    theirs = json.loads(LOGITS_FILE.read_text())[family]
    np.testing.assert_allclose(right[KEPT].ravel(), theirs, atol=1e-4)
    for fused in (False, True):
        loop = loop_of(built(spec, fused=fused))
        # A whole chunk, a padded one, and then a token at a time.
        own = [*loop.read(TOKENS[1:9]), *loop.read(TOKENS[9:14]), *map(loop.decode, TOKENS[14:])]
        np.testing.assert_allclose(own, right[1:], atol=1e-4)


@pytest.mark.parametrize("fused", [False, True])
def test_greedy_tokens_are_those_of_the_model_without_a_cache(fused):
    spec = spec_of(write_checkpoint("m", "llama3"))
    weights, tokens = prepare.read_weights(spec), list(TOKENS[:12])
    while len(tokens) < 44:
        tokens.append(forward(weights, np.array(tokens))[-1].argmax())
    loop = loop_of(built(spec, fused=fused))
    for _ in range(2):
        loop.length = 1
        assert greedy(loop, TOKENS[1:12], 32) == tokens[12:]
    assert len(set(tokens[12:])) > 8


@pytest.mark.parametrize("fused", [False, True])
def test_timed_decoding_feeds_its_own_tokens_back_and_starts_again_when_full(fused, monkeypatch):
    job = built(spec_of(write_checkpoint("m", "llama3")), fused=fused)
    window, loop = sizes.window_of(job.spec), loop_of(job)
    prompt = tensors.load(job.workload_folder, "inputs")[0][: window.prompt]
    expected = greedy(loop, prompt, window.context - 1 - window.prompt)
    fed, decode = [], type(loop).decode
    monkeypatch.setattr(type(loop), "decode", lambda self, t: fed.append(t) or decode(self, t))
    round_job = RoundJob(checked=job, mode="all", sampling=None, device_nodes=0, scenario="decode")
    run = timing.loader(round_job)().bind()
    for _ in range(2 * len(expected)):
        run()
    assert fed == 2 * expected
    assert timing.loader(replace(round_job, scenario="prefill"))().bind()() == expected[0]


def test_a_huge_first_token_does_not_spoil_sixteen_bits():
    # No text has the last token.
    weights = tensors_of(write_config("m", "llama3", vocab_size=97, bos_token_id=96))
    weights["model.embed_tokens.weight"][96, 5] = 30_000
    save_file(weights, "m/model.safetensors")
    write_tokenizer("m")
    assert built(spec_of("m"), "a16w8_per_channel").model.scheme_snr_db > 20


def test_a_quantized_cache_is_integer_at_the_edges_and_keeps_the_answer():
    spec = spec_of(write_checkpoint("m", "qwen3"))
    mixed = Scheme(activations="u16", weights="s8", per_channel=True, wider=("layers.1",))
    plain, wider = built(spec, "a16w8_per_channel").model, built(spec, "m", definition=mixed).model
    types = [[p.dtype for p in one.inputs if p.name.startswith("past")] for one in (plain, wider)]
    assert types == [["uint8"] * 4, ["uint8", "uint8", "int16", "int16"]]
    assert 22 < plain.scheme_snr_db < wider.scheme_snr_db
    assert built(spec, "a16w4").model.accuracy.kl_divergence > 10 * plain.accuracy.kl_divergence


def measured(job, loop, **more):
    window = sizes.window_of(job.spec)
    return quality.measure(loop, window, job.workload_folder, job.workload, [0], **more)


def test_a_wrong_decode_graph_is_not_hidden_by_a_right_prefill():
    job = built(spec_of(write_checkpoint("m", "llama3")))
    loop = loop_of(job)
    assert measured(job, loop).snr_db > 80
    decode = loop.decode
    loop.decode = lambda token: -decode(token)
    found = measured(job, loop)
    assert found.snr_db < 0
    assert found.tokens == 47
    assert found.value("top1_agreement") == pytest.approx(40 / 47)


def test_the_end_of_a_long_context_is_judged_and_its_middle_only_read():
    job = built(spec_of(write_checkpoint("m", "llama3"), params={"context": 1024, "chunk": 128}))
    loop, filled = loop_of(job), []
    right = measured(job, loop, unjudged=lambda feed: filled.append(1) or loop._prefill(feed))
    # Three chunks at the start, two at the end of which one is cut short, and the steps.
    assert (right.tokens, len(filled), right.snr_db > 80) == (384 + 239 + 16, 3, True)
    loop._tables["sin"][:, 800:] *= -1
    wrong = measured(job, loop)
    assert wrong.snr_db < 15
    assert wrong.late_top1_agreement < 0.7 < wrong.value("top1_agreement")


def test_perplexity_is_of_the_texts_own_next_tokens():
    write_tokenizer(write_checkpoint("m", "llama3"))
    job = built(spec_of("m"), "w4", fused=True)
    (passage,) = tensors.load(job.workload_folder, "inputs")
    logits = forward(prepare.read_weights(job.spec), np.insert(passage, 0, 1))[1:-1]
    nats = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(logits)), passage[1:]]
    found = measured(job, loop_of(job))
    assert found.reference_perplexity == pytest.approx(np.exp(nats.mean()), rel=1e-4)
    assert 1e-4 < abs(found.perplexity / found.reference_perplexity - 1) < 0.2


def test_a_model_with_hardly_any_error_gives_the_float_models_answers():
    write_chat_tokenizer(write_checkpoint("m", "llama3", vocab_size=CHAT_WORDS))
    job = built(spec_of("m", params={"context": 64, "chunk": 8}), "a16w16")
    # The third question leaves no room for its answer.
    assert len(set(job.workload.answers.values())) == 2
    assert job.model.answers == job.workload.answers


def test_kl_divergence_is_from_the_float_model_in_nats():
    right, own = np.log([[0.5, 0.5]]), np.log([[0.9, 0.1]]) + 7
    assert quality.kl_divergence(right, own) == pytest.approx(0.5108, abs=1e-4)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda w: w.pop("lm_head.weight"), "have no 'lm_head.weight'"),
        (lambda w: w.update({"model.norm.weight": np.ones(3, np.float32)}), "config.json implies"),
        (lambda w: w.update({"model.norm.weight": np.ones(64, np.int8)}), "already quantized"),
        (lambda w: w["model.norm.weight"].fill(np.nan), "gives NaN"),
        (
            lambda w: w.update({"model.layers.1.self_attn.q_proj.bias": np.ones(64, np.float32)}),
            "hold 'model.layers.1.self_attn.q_proj.bias', which the model",
        ),
        (lambda w: write_config("m", "llama3", num_hidden_layers=1), "layers.1.* and 8 more"),
        (lambda w: write_config("m", "llama3", tie_word_embeddings=True), "differs from that"),
    ],
)
def test_weights_that_do_not_fit_are_named(change, said):
    weights = tensors_of(write_config("m", "llama3"))
    change(weights)
    save_file(weights, "m/model.safetensors")
    with pytest.raises(CellError, match=said):
        built(spec_of("m"))


def test_a_cut_off_checkpoint_is_named():
    path = Path(write_checkpoint("m"), "model.safetensors")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(CellError, match=r"model\.safetensors is truncated or corrupt"):
        built(spec_of("m"))


def test_a_copy_of_a_tied_head_and_a_rotary_table_change_nothing():
    weights = tensors_of(write_config("m"))
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8, np.float32)
    save_file(weights, "m/model.safetensors")
    np.testing.assert_array_equal(logits_of("m"), logits_of(write_checkpoint("plain")))


@pytest.mark.parametrize("index", [True, False])
def test_shards_give_the_same_weights_as_one_file(index):
    write_shards("m", "llama3", index=index)
    np.testing.assert_array_equal(logits_of("m"), logits_of(write_checkpoint("whole", "llama3")))


def test_a_missing_shard_and_a_second_model_are_named():
    first, second = write_shards("m", index=False)
    second.unlink()
    with pytest.raises(CellError, match="have no 'model"):
        logits_of("m")
    Path("m/other.safetensors").write_bytes(first.read_bytes())
    with pytest.raises(CellError, match=r"and other\.safetensors hold"):
        logits_of("m")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "t.txt"])
def test_a_git_lfs_pointer_is_named(name):
    write_tokenizer(write_checkpoint("m"))
    Path("m/t.txt").write_text("Some text. " * 9)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    Path("m", name).write_text(pointer)
    with pytest.raises(CellError, match=f"{name} is a Git LFS pointer"):
        built(spec_of("m", inputs="m/t.txt"))


def test_the_named_architectures_have_their_published_sizes():
    billions = {name: round(sizes.parameters(one) / 1e9, 2) for name, one in ARCHITECTURES.items()}
    assert billions == {
        "smollm2_135m": 0.13,
        "llama3_1b": 1.24,
        "llama3_3b": 3.21,
        "llama3_8b": 8.03,
        "qwen2_7b": 7.62,
        "qwen3_0_6b": 0.6,
        "qwen3_1_7b": 1.72,
        "qwen3_4b": 4.02,
        "qwen3_8b": 8.19,
    }
