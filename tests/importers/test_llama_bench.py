import csv
import json
from pathlib import Path

import pytest
from helpers import TINY, plan_of

from npubench.analysis.llm.standing import chip_of
from npubench.commands.explain import explanation
from npubench.errors import InputError
from npubench.importers.formats import read_file
from npubench.store.results import TokenRate

# Made-up numbers, in llama-bench's layout.
TABLE = """\
load_backend: loaded CPU backend from ggml-cpu.dll
| model          |       size |     params | backend    | ngl |            test |            t/s |
| -------------- | ---------: | ---------: | ---------- | --: | --------------: | -------------: |
| qwen3 4B Q4_0  |   2.11 GiB |     4.02 B | OpenCL     |   0 |           pp512 |  250.00 ± 1.20 |
| qwen3 4B Q4_0  |   2.11 GiB |     4.02 B | OpenCL     |   0 |   tg128 @ d4096 |   10.00 ± 0.10 |
| qwen3 4B Q4_0  |   2.11 GiB |     4.02 B | OpenCL     |   0 |     pp512+tg128 |   50.00 ± 0.10 |
| qwen3 4B Q4_0  |   2.11 GiB |     4.02 B | OpenCL     |  99 |          tg 128 |   23.00 ± 0.10 |

build: 0000000 (1)
"""
SET_UP = {
    "cpu_info": "Snapdragon(R) X2 Elite - X2E88100",
    "backends": "OpenCL,HTP",
    "devices": "HTP0",
}
SET_UP |= {"model_type": "qwen3 4B Q4_0", "model_size": 2265000000, "model_n_params": 4022000000}
TESTS = [
    SET_UP | {"n_threads": 8, "n_prompt": 512, "n_gen": 0, "n_depth": 0, "avg_ts": 900.5},
    SET_UP | {"n_threads": 8, "n_prompt": 0, "n_gen": 128, "n_depth": 0, "avg_ts": 20.25},
]


def saved(text, **how):
    Path("bench.txt").write_text(text, **{"encoding": "utf-8", **how})
    return Path("bench.txt")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_the_table_gives_each_set_up_its_rates(encoding):
    cpu, gpu = read_file(saved(TABLE, encoding=encoding, newline="\r\n")).parts
    assert cpu.rates == (TokenRate("prefill", 512, 0, 250), TokenRate("decode", 128, 4096, 10))
    assert (cpu.accelerator, gpu.accelerator) == (None, "GPU")
    assert (gpu.name, gpu.parameters) == ("qwen3 4B Q4_0 n_gpu_layers=99", 4_020_000_000)
    assert "together is left out" in cpu.notes[0]


def test_csv_and_both_kinds_of_json_say_the_same():
    with Path("b.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, TESTS[0])
        writer.writeheader()
        writer.writerows(TESTS)
        writer.writerow({"cpu_info": "Total", "n_prompt": 512, "avg_ts": 920.75})
    reading = read_file(Path("b.csv"))
    assert (chip_of(reading), reading.accelerator, reading.threads) == ("x2_elite", "NPU", 8)
    assert [rate.tokens_per_s for rate in reading.rates] == [900.5, 20.25]
    for text in (json.dumps(TESTS, indent=2), "\n".join(map(json.dumps, TESTS))):
        assert read_file(saved(text)) == reading


def test_rates_stand_against_the_nearest_published_model_at_the_nearest_context():
    text = " ".join(explanation(saved(TABLE), as_json=False).split())
    assert "the Snapdragon X Elite is the yardstick" in text
    assert (
        "decode is about as fast as llama.cpp on the GPU of the Snapdragon X Elite: 0.98x" in text
    )
    assert "which makes 23 GB/s, against that chip's 135" in text
    found = json.loads(explanation(saved(TABLE), as_json=True))["parts"][0]["rates"][1]["published"]
    assert {(row["architecture"], row["context"]) for row in found} == {("qwen3_4b", 4096)}
    assert [row["unit"] for row in found] == ["CPU", "GPU", "NPU", "NPU"]
    # Twice the bytes at half the rate is the same standing.
    larger = TABLE.replace("2.11 GiB", "4.22 GiB").replace("23.00", "11.50")
    assert "X Elite: 0.98x" in " ".join(explanation(saved(larger), as_json=False).split())


@pytest.mark.parametrize("name", ["qwen3moe 30B.A3B", "llama 8x7B", "gpt-oss 20B"])
def test_a_mixture_of_experts_is_not_compared_by_its_size(name):
    text = explanation(saved(TABLE.replace("qwen3 4B", name)), as_json=False)
    assert "A mixture of experts" in text
    assert "23.0" in text
    assert "GB/s" not in text


@pytest.mark.parametrize("name", ["gemma4 E2B", "gemma3n E4B", "gemma3n ?B"])
def test_a_model_that_is_mostly_tables_is_not_compared_by_its_size(name):
    file = saved(TABLE.replace("qwen3 4B", name))
    parts = json.loads(explanation(file, as_json=True))["parts"]
    assert [rate["published"] for part in parts for rate in part["rates"]] == [[], [], []]
    assert "GB/s" not in explanation(file, as_json=False)


def table(*tests, **settings):
    """Tests are pairs of a name and a rate."""
    cells = {"model": "qwen3 4B Q4_0", "size": "2.11 GiB", "params": "4.02 B"} | settings
    rows = [[*cells, "test", "t/s"], *([*cells.values(), t, f"{r} ± 0.1"] for t, r in tests)]
    return saved("".join(f"| {' | '.join(row)} |\n" for row in rows))


def test_a_sweep_is_judged_by_the_test_nearest_the_published_one():
    sweep = [("pp1", 20), ("pp128", 100), ("pp512", 237), ("tg8", 2), ("tg128 @ d4096", 13.75)]
    text = " ".join(explanation(table(*sweep, backend="OpenCL", ngl="99"), as_json=False).split())
    assert "prefill is about as fast as" in text
    assert "decode is about as fast as" in text
    short = explanation(table(("pp1", 20), backend="OpenCL", ngl="99"), as_json=False)
    assert "slower" not in short


@pytest.mark.parametrize(
    ("settings", "accelerator"),
    [
        ({"backend": "Metal,BLAS"}, "CPU or GPU"),
        ({"backend": "BLAS,MTL", "dev": "MTL0"}, "GPU"),
        ({"backend": "BLAS,MTL", "dev": "BLAS"}, None),
        ({"backend": "BLAS,HTP", "dev": "none"}, None),
        ({"backend": "CUDA,ZenDNN"}, "CPU or GPU"),
        ({"backend": "BLAS,RPC,Vulkan", "ngl": "99"}, "GPU"),
        ({"backend": "BLAS"}, None),
        ({"backend": "OpenCL,HTP", "ngl": "-1"}, "NPU or GPU"),
        ({"backend": "OPENVINO", "ngl": "99"}, "OPENVINO"),
    ],
)
def test_the_unit_is_only_what_the_table_shows(settings, accelerator):
    assert read_file(table(("tg128", 20), **settings)).accelerator == accelerator


def test_tests_that_differ_in_the_hidden_ngl_are_set_ups_of_their_own():
    tests = [("pp512", 90), ("tg128", 8), ("pp512", 900), ("tg128", 40)]
    file = table(*tests, backend="Metal,BLAS", threads="8")
    rates = [[rate.tokens_per_s for rate in part.rates] for part in read_file(file).parts]
    assert rates == [[90, 8], [900, 40]]
    assert "slower than" not in explanation(file, as_json=False)


def test_an_older_json_has_a_flag_for_each_backend():
    old = {"n_gpu_layers": 99, "n_prompt": 0, "n_gen": 8, "avg_ts": 5, "cuda": False, "metal": True}
    assert read_file(saved(json.dumps([old]))).accelerator == "GPU"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("".join(TABLE.splitlines(keepends=True)[:3]), "no finished test"),
        (json.dumps(TESTS[0] | {"avg_ts": 0}), "rate is invalid"),
        (json.dumps(TESTS[0]).replace("512", "5 12"), "JSON is damaged"),
    ],
)
def test_output_without_a_rate_is_refused(text, said):
    with pytest.raises(InputError, match=said):
        read_file(saved(text))


def test_a_study_imports_each_rate_as_the_time_of_a_run():
    imported = plan_of([TINY], imported=[{"file": str(saved(json.dumps(TESTS)))}]).imported
    assert [row.reading.latency_ms for row in imported] == pytest.approx([568.57, 49.38], abs=0.01)
    assert imported[1].workload == "qwen3 4B Q4_0, decode of 1 token"


def test_a_study_imports_the_tables_in_a_folder_and_passes_over_its_readme():
    Path("logs").mkdir()
    Path("logs/README.md").write_text("Our runs\n")
    with pytest.raises(InputError, match="unknown format"):
        plan_of([TINY], imported=[{"file": "logs"}])
    table(("tg8", 10), ("tg8 @ d512", 5), backend="CPU").rename("logs/a.md")
    Path("logs/b.jsonl").write_text(json.dumps(TESTS[1]))
    rows = plan_of([TINY], imported=[{"file": "logs"}]).imported
    assert [(row.workload.partition(", ")[2], row.device) for row in rows] == [
        ("decode of 1 token", "CPU"),
        ("decode of 1 token after 512", "CPU"),
        ("decode of 1 token", "NPU"),
    ]
