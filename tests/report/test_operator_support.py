"""A study of operators: its tables, its report, `compare`, and its page of the manual."""

import re
from dataclasses import replace

import onnx
from helpers import NPU, ROOT, needs_qnn, rows_of
from made_up import EMULATOR, accuracy_of, compiled, study, with_spec

import npubench
from npubench.commands.compare.changes import compare
from npubench.commands.compare.folder import read_folder
from npubench.finding import Finding, Remedy
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store.records import Advice, Attempt, Failure, Operator


def case(op, name="plain", *, refused=False, cure=None, scheme="as_is"):
    own = compiled(EMULATOR, scheme=scheme, evidence="emulated", accuracy=accuracy_of(40))
    own = with_spec(own, name="operator", params={"op": op, "case": name}, digest=op + name)
    if refused:
        fallen = Operator(
            name="n", op_type=op, on_cpu=True, refusal=Finding("unsupported_operator")
        )
        own = replace(own, check=replace(own.check, operators=(fallen,)))
    attempts = (Attempt(remedies=(cure,), status="ok"),) if cure else ()
    return replace(own, advice=Advice(attempts=attempts))


REPLACED = Remedy("rewrites", "replace_ops")


def test_each_operator_has_one_row_and_the_share_counts_only_those_in_scope(tmp_path):
    lacking = case("Expm1")
    failure = Failure("unsupported", "", finding=Finding("scope.cpu"))
    lacking = replace(
        lacking,
        workload=replace(lacking.workload, failure=failure),
        check=replace(lacking.check, failure=failure),
    )
    made = study(
        *(case("Add"), case("Add", "bool", refused=True), case("Add", "int32")),
        case("Add", scheme="u8_io", refused=True),
        case("Acos", refused=True, cure=REPLACED),
        case("Det", refused=True, cure=Remedy("schemes", "u8")),
        *(case("NonZero", refused=True), lacking, case("com.microsoft.Gelu")),
        kind="operators",
    )
    for write in (write_tables, draw_figures, write_pages):
        write(made, tmp_path)
    rows = npubench.load(tmp_path).operator_support.set_index("operator")
    assert list(rows["status"]) == ["ok", "fallback", "fallback", "fallback", "unsupported", "ok"]
    assert dict(rows["cured_by"].dropna()) == {"Acos": "replace_ops"}
    assert list(rows["out_of_scope"].dropna().index) == ["NonZero", "Expm1"]
    assert list(rows.loc["Add", ["status_8_bits", "cases", "cases_ok"]]) == ["fallback", 2, 1]
    closing = " ".join((tmp_path / "summary.txt").read_text("utf-8").split())
    assert "2 of 3 standard operators are ok (66%): 1 as they are and 1 after a rewrite" in closing
    assert [path.name for path in tmp_path.glob("figures/*.png")] == ["operators.png"]


def test_compare_shows_a_changed_status_and_a_lost_or_new_cure(tmp_path):
    cured = {"refused": True, "cure": REPLACED}
    sides = {
        "a": (case("Acos", **cured), case("Asin", **cured), case("Det", refused=True)),
        "b": (case("Acos"), case("Asin", refused=True), case("Det", **cured)),
    }
    for name, cases in sides.items():
        write_tables(study(*cases), tmp_path / name)
    changes = compare(*(read_folder(tmp_path / name) for name in sides), 10, 1).changes
    assert [(c.aspect, c.after, c.regression) for c in changes if c.aspect != "placement"] == [
        ("status", "ok", False),
        ("cure", "none", True),
        ("cure", "replace_ops", False),
    ]


def rows_of_the_page():
    """Each operator's status and cure."""
    page = (ROOT / "docs/operators.md").read_text("utf-8").partition("## Every operator")[2]
    rows = re.findall(r"^\| (\S+) \| (\S+) \| (\S*) \|", page, re.MULTILINE)
    return {name: (status, cure) for name, status, cure in rows}


def test_the_page_has_every_standard_operator():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    assert standard <= rows_of_the_page().keys(), "Run docs/generate_operators.py"


@needs_qnn
def test_rows_of_the_page_hold_on_the_real_compiler():
    """LayerNormalization runs only without a detailed profile, and QLinearConv is quantized."""
    page = rows_of_the_page()
    wanted = [(op, "none", page[op][0]) for op in ("LayerNormalization", "QLinearConv", "Acos")]
    wanted += [(op, page[op][1], "ok") for op in ("Acos", "AffineGrid")]
    sweeps = [{"workload": "operator", "params": {"op": op}, "rewrites": r} for op, r, _ in wanted]
    rows = rows_of(sweeps, [NPU], accuracy={"min_snr_db": 25})
    assert [row.status for row in rows] == [status for *_, status in wanted]
