"""A user's own workloads, rewrites and schemes, from a Python file beside the study."""

import shutil
import zipfile
from pathlib import Path

import pytest
import yaml
from helpers import CPU, ROOT, command, plan_of, remedies_of, rows_of

from npubench.commands.export import read_export
from npubench.errors import InputError
from npubench.store.labels import Labels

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


@pytest.mark.parametrize(
    ("key", "name"),
    [("workload", "gated_ffn"), ("rewrites", "sigmoid_as_tanh"), ("schemes", "vendor_a16w8")],
)
def test_functions_of_one_name_are_told_apart_by_their_folders(key, name):
    for folder in "ab":
        Path(folder).mkdir()
        Path(folder, "x.py").write_text(Path("mine.py").read_text("utf-8-sig") + f"# {folder}")
    titles = [f"a/x.py:{name}", f"b/x.py:{name}"]
    plan = plan_of([FFN | {key: str(Path(title).absolute())} for title in titles], [CPU])
    cells = [entry.cell for entry in plan.cells]
    for cell, title in zip(cells, titles, strict=True):
        assert title in Labels(cells).cell(cell).replace("=", " ").split()


def write_functions(at_import="pass", in_call="pass"):
    """One of each kind, which all run that code."""
    Path("x.py").write_text(f"""
import os, signal, sys, onnx
{at_import}

def act():
    {in_call}

def workload():
    act()
    return onnx.parser.parse_model(
        '<opset_import: ["" : 21]> g (float[4] x) => (float[4] y) {{ y = Relu(x) }}')

def rewrite(model):
    act()
    model.doc_string = "changed"
    return model

def scheme(model, samples):
    act()
    return model

def score(outputs):
    act()
    return 1
""")


def rows_of_each_kind():
    sweeps = [
        {"workload": "x.py:workload"},
        FFN | {"rewrites": "x.py:rewrite"},
        FFN | {"schemes": "x.py:scheme"},
        FFN,
    ]
    return rows_of(sweeps, accuracy={"function": "x.py:score"})


@pytest.mark.parametrize("when", ["at_import", "in_call"])
def test_a_function_may_change_its_directory_and_no_file_there_is_touched(when, tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    (own / "record.json").write_text("mine")
    move = f"os.chdir({str(own)!r})"
    code = {"at_import": "pass", "in_call": "pass", when: move}
    write_functions(code["at_import"], code["in_call"] + "; open('record.json').close()")
    assert [(row.status, row.score) for row in rows_of_each_kind()] == [("ok", 1)] * 4
    assert {path.name: path.read_text() for path in own.iterdir()} == {"record.json": "mine"}


@pytest.mark.parametrize("when", ["at_import", "in_call"])
def test_a_function_that_ends_its_process_costs_only_its_own_rows(when):
    write_functions(**{when: "os._exit(0)"})
    for row, name in zip(
        rows_of_each_kind(), ("workload", "rewrite", "scheme", "score"), strict=True
    ):
        assert row.status == "failed"
        assert f"x.py:{name} did not return: its process ended with exit status 0" in row.reason


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("raise KeyboardInterrupt", "failed with KeyboardInterrupt on line 6"),
        ("signal.raise_signal(signal.SIGTERM)", "did not return"),
        ("open('record.json', 'w').write('['); os._exit(75)", "exit status 75"),
        ("print('ModuleNotFoundError: ' + repr('x'), flush=True); os.abort()", "did not return"),
        ("raise OSError('no /vol/alice/data, nor /mnt/alice/w.npy')", "no ..., nor w.npy on line"),
        ("raise OSError(chr(0xDC80))", "failed with OSError: ?"),
    ],
)
def test_however_a_function_fails_its_row_names_it_and_the_study_goes_on(code, words):
    write_functions(in_call=code)
    bad, good = rows_of([{"workload": "x.py:workload"}, FFN])
    assert (bad.status, good.status) == ("failed", "ok")
    assert bad.reason.startswith("x.py:workload ")
    assert words in bad.reason


def test_inspect_outlives_a_function_and_writes_where_it_was_told(tmp_path):
    (tmp_path / "own").mkdir()
    write_functions(in_call=f"os.chdir({str(tmp_path / 'own')!r})")
    assert command("inspect", "x.py:workload", "--dot", "g.dot").returncode == 0
    assert Path("g.dot").exists()
    write_functions(in_call="os._exit(0)")
    assert command("inspect", "x.py:workload").returncode == 2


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
    # No preset can take the place of the user's own rounding, so the advice names none.
    assert (len(row.why.causes), remedies_of(row.why)) == (1, [])
