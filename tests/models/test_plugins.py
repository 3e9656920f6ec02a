"""A user's own workloads, rewrites and schemes, from a Python file beside the study."""

import shutil
import zipfile
from pathlib import Path

import pytest
import yaml
from helpers import CPU, ROOT, command, plan_of, rows_of

from npubench.commands.export import read_export
from npubench.errors import InputError

SMALL = {"tokens": 4, "width": 8, "hidden": 16}
FFN = {"workload": "mine.py:gated_ffn", "params": SMALL}
MORE = """

def scaled(n=4, gain=1.5, negate=False, op="Relu", dtype=np.float32):
    assert (type(n), type(gain), type(negate)) == (int, float, bool)
    return onnx.parser.parse_model(f'''<opset_import: ["" : 21]>
        g (float[{n or "N"}, 8] x) => (float[?, 8] y) {{
            c = Constant<value_float = {-gain if negate else gain}>()
            t = Mul(x, c)
            y = {op}(t) }}''')

def needs(size): ...

def forgets(model): ...

def other_answer(model):
    model.graph.node[1].op_type = "Relu"
    return model

def renames(model, samples):
    model.graph.node[-1].output[0] = model.graph.output[0].name = "z"
    return model

def signs(model, samples):
    for tensor in model.graph.initializer:
        tensor.raw_data = np.sign(onnx.numpy_helper.to_array(tensor)).tobytes()
    return model

def raises(model, samples):
    return samples[0]["missing"]
"""


@pytest.fixture(autouse=True)
def mine():
    source = (ROOT / "docs/examples/mine.py").read_text("utf-8") + MORE
    # As Notepad saves it.
    Path("mine.py").write_text(source, "utf-8-sig", newline="\r\n")


def test_the_manuals_three_functions_make_right_models():
    sweep = FFN | {
        "schemes": ["fp32", "mine.py:vendor_a16w8"],
        "rewrites": ["none", "simplify + mine.py:sigmoid_as_tanh"],
    }
    plain, quantized, rewritten, both = rows = rows_of([sweep])
    assert {row.status for row in rows} == {"ok"}
    assert (plain.workload, plain.macs) == ("mine.py:gated_ffn", 3 * 4 * 8 * 16)
    assert rewritten.rewrites == "mine.py:sigmoid_as_tanh+simplify"
    assert 20 < both.snr_db < 60 < rewritten.snr_db
    assert quantized.scheme_snr_db == pytest.approx(quantized.snr_db, abs=6)


def test_parameters_take_the_types_of_their_defaults():
    params = {"N": [2], "gain": [2, 0.5], "negate": "yes", "op": "Tanh"}
    rows = rows_of([{"workload": "mine.py:scaled", "params": params}])
    assert [(r.status, r.n, r.gain, r.negate) for r in rows] == [
        ("ok", 2, "2.0", "true"),
        ("ok", 2, "0.5", "true"),
    ]


@pytest.mark.fast
@pytest.mark.parametrize(
    "sweep",
    [
        FFN,
        {"workload": "linear", "schemes": "mine.py:vendor_a16w8"},
        {"workload": "linear", "rewrites": "mine.py:sigmoid_as_tanh"},
    ],
)
def test_a_change_to_the_file_builds_and_times_again_and_moving_it_does_not(sweep):
    def names():
        (entry,) = plan_of([sweep]).cells
        return {entry.model, entry.check, *entry.rounds}

    before = names()
    Path("sub").mkdir()
    shutil.copy("mine.py", "sub")
    moved = yaml.safe_load(yaml.safe_dump(sweep).replace("mine.py", "sub/mine.py"))
    assert plan_of([moved]).cells[0].model in before
    Path("mine.py").write_text(Path("mine.py").read_text("utf-8-sig") + "\nLIMIT = 2\n")
    assert before.isdisjoint(names())


def test_a_function_that_goes_wrong_costs_one_row_which_says_why():
    rows = rows_of(
        [
            FFN | {"rewrites": ["mine.py:forgets", "mine.py:other_answer"]},
            FFN | {"schemes": ["mine.py:renames", "mine.py:raises", "fp32"]},
            {"workload": "mine.py:scaled", "params": {"n": 0}},
            {"workload": "mine.py:scaled", "rewrites": "mine.py:sigmoid_as_tanh"},
        ]
    )
    last_line = len(Path("mine.py").read_text("utf-8-sig").splitlines())
    expected = [
        ("failed", "mine.py:forgets must return an onnx.ModelProto, not NoneType"),
        ("unsupported", "mine.py:other_answer changes this model's answer"),
        ("failed", "It changed x -> y to x -> z"),
        ("failed", f"KeyError: 'missing' on line {last_line}"),
        ("ok", ""),
        ("failed", "leaves the shape of the input 'x' open"),
        ("unsupported", "mine.py:sigmoid_as_tanh found nothing to change"),
    ]
    for row, (status, words) in zip(rows, expected, strict=True):
        assert row.status == status
        assert words in (row.reason or "")


@pytest.mark.fast
@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"workload": "mine.py"}, "write FILE.py:NAME"),
        ({"workload": "mine.py:gated"}, "Did you mean 'gated_ffn'"),
        ({"workload": "mien.py:gated_ffn"}, "Did you mean 'mine.py'"),
        ({"workload": "mine.py:needs"}, "a default, as in size=64"),
        (FFN | {"params": {"token": 1}}, "Did you mean 'tokens'"),
        (FFN | {"params": {"tokens": "many"}}, "tokens must be a whole number"),
        ({"workload": "mine.py:scaled", "params": {"gain": "nan"}}, "gain must be a number"),
        (FFN | {"schemes": "mine.py:forgets"}, r"as forgets\(model, samples\)"),
        (FFN | {"rewrites": "mine.py:raises"}, r"as raises\(model\)"),
        ({"llm": "llama3_1b", "schemes": "mine.py:raises"}, "language model's scheme"),
    ],
)
def test_a_mistake_is_refused_before_any_of_the_users_code_runs(sweep, words):
    Path("mine.py").write_text(Path("mine.py").read_text("utf-8-sig") + "\nopen('ran', 'w')\n")
    with pytest.raises(InputError, match=words):
        plan_of([sweep])
    assert not Path("ran").exists()


@pytest.mark.fast
def test_two_schemes_that_would_share_a_name_are_refused():
    Path("sub").mkdir()
    Path("sub/mine.py").write_text("def raises(model, samples): ...")
    with pytest.raises(InputError, match="two different schemes"):
        plan_of([FFN | {"schemes": ["mine.py:raises", "sub/mine.py:raises"]}], [CPU])


def test_bench_takes_them_from_anywhere_and_publishes_neither_the_code_nor_its_folder(
    tmp_path, monkeypatch
):
    file = tmp_path / "mine.py"
    (tmp_path / "work").mkdir()
    monkeypatch.chdir("work")
    sizes = (word for pair in SMALL.items() for word in ("--dim", "{}={}".format(*pair)))
    flags = "--scheme", f"{file}:vendor_a16w8", "--rewrite", f"{file}:sigmoid_as_tanh"
    more = "--device", "cpu", "--rounds", 1, "--name", "s"
    done = command("bench", f"{file}:gated_ffn", *sizes, *flags, *more)
    assert "1 cell: 1 ok" in done.stdout, done.stderr
    assert command("export", "results/s", "--output", "s.zip").returncode == 0
    assert read_export(Path("s.zip")).results[0].cell.scheme == "mine.py:vendor_a16w8"
    published = [path.read_bytes() for path in Path("results/s").rglob("*") if path.is_file()]
    published.append(zipfile.ZipFile("s.zip").read("index.json"))
    for secret in (str(tmp_path).encode(), b"def gated_ffn"):
        assert not any(secret in content for content in published)
    assert "0 of 1 cells to run" in command("plan", "results/s/study.yaml").stdout


def test_a_scheme_of_the_users_that_misses_the_gate_gets_a_cause_and_advice():
    (row,) = rows_of([FFN | {"schemes": "mine.py:signs"}])
    assert row.status == "inaccurate"
    assert "the float model" in row.reason
