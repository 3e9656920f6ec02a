"""Every kind of finding has words, and they agree with its remedies."""

import ast
import re
from dataclasses import replace

import pytest
from helpers import ROOT
from made_up import EMULATOR, accuracy_of, result, study

from npubench.analysis.attempts import TRIED_KEYS
from npubench.analysis.prose.correctness import accuracy
from npubench.analysis.view import View
from npubench.analysis.wording import catalog as wording
from npubench.analysis.wording.placement import REFUSALS
from npubench.finding import Finding, Remedy
from npubench.models.rewrites.catalog import REWRITES
from npubench.models.schemes.catalog import SCHEMES
from npubench.store.records import Operator

NO_WORDS = "has no words"
REMEDIES = (
    Remedy("rewrites", "lower_rank"),
    Remedy("schemes", "a16w8"),
    Remedy("outputs", ("boxes",)),
    Remedy("params", {"pad": "32"}),
)


def templates(kind):
    entry = wording.WORDS[kind]
    return entry if isinstance(entry, str) else " ".join(entry)


def example(kind):
    """With every value that its words can use."""
    lists = dict.fromkeys(("list", "commas", "tight", "pins"), ("a", "b"))
    by_format = lists | {"measure": "cosine", "": "a"}
    fields = re.findall(r"{(\w+)\??:?(.*?)}", templates(kind))
    values = {name: by_format.get(spec, 2) for name, spec in sorted(fields)}
    return Finding.of(kind, Finding.of("stated", detail="why", advice="how"), **values)


def kinds_in_source():
    for path in (ROOT / "src/npubench").rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            made = isinstance(call, ast.Call) and call.args and ast.unparse(call.func)
            if made in ("Finding", "Finding.of", "quoted"):
                first = call.args[0]
                choices = (first.body, first.orelse) if isinstance(first, ast.IfExp) else [first]
                yield from (node.value for node in choices if isinstance(node, ast.Constant))


def test_every_kind_that_is_made_has_words_and_no_words_are_left_over():
    assert set(kinds_in_source()) <= set(wording.WORDS)
    paths = (p for p in (ROOT / "src/npubench").rglob("*.py") if p.parent.name != "wording")
    source = "".join(path.read_text(encoding="utf-8") for path in paths)
    unused = [kind for kind in wording.WORDS if f'"{kind}"' not in source]
    assert unused == ["compute.slowest", "conversion.slowest", "io.slowest"]


def test_every_kind_is_worded_whole_and_names_any_remedy():
    for kind in wording.WORDS:
        text = wording.in_full(example(kind))
        assert text, kind
        assert not re.search(rf"[][{{}}|]|{NO_WORDS}", text), text
    for kind in REFUSALS:
        advice = wording.advice(example(kind).having(*REMEDIES))
        assert all(word in advice for word in ("lower_rank", "a16w8", "boxes", "pad: 32")), advice


def test_no_template_spells_out_a_remedy_and_no_refusal_names_a_vendor():
    # These are also the names of types, or plain words.
    names = {*REWRITES, *SCHEMES} - {"fp16", "fp32", "dynamic"}
    assert not [kind for kind in wording.WORDS if names & set(re.findall(r"\w+", templates(kind)))]
    vendors = "Qualcomm|QNN|Snapdragon|Hexagon|HTP|Ethos|Vela"
    assert not [kind for kind in REFUSALS if re.search(vendors, templates(kind))]


def falling_back(refusal, **changes):
    fallen = Operator(name="n", op_type="Det", on_cpu=True, refusal=refusal)
    operators = fallen, Operator(name="c", op_type="Conv", on_cpu=False)
    return replace(result(EMULATOR, 1, operators=operators), **changes)


def test_a_remedy_that_the_cell_cannot_take_is_in_neither_the_column_nor_the_words():
    plain = falling_back(Finding("no_floats"))
    quantized = replace(plain, workload=replace(plain.workload, quantized=True))
    rows = [
        View(study(cell)).findings.query("kind == 'fallback'").iloc[0]
        for cell in (plain, quantized)
    ]
    assert [(row.remedies, row.next_step.split(" This was not tried")[0]) for row in rows] == [
        (
            '[{"schemes": "u8"}, {"schemes": "a16w8"}]',
            "Quantize the whole model, with the scheme u8 or a16w8.",
        ),
        ("[]", "Quantize the whole model."),
    ]


@pytest.mark.parametrize("value", [None, "{0.__class__} [a|b]", 10**400, True, ("x",)])
def test_values_of_the_wrong_type_in_an_export_cost_only_their_own_words(value):
    cells = []
    for kind in (*wording.WORDS, "of a later release"):
        names = example(kind).values if kind in wording.WORDS else ()
        odd = Finding(kind, dict.fromkeys((*names, "cost_pct", "cost_of", "joined"), value))
        cell = falling_back(odd)
        cells.append(replace(cell, check=replace(cell.check, cause=odd, accuracy=accuracy_of(1))))
    view = View(study(*cells))
    assert set(view.summary["status"]) == {"inaccurate"}
    assert NO_WORDS in view.findings["detail"].loc[len(cells) - 1].iloc[0]


def test_a_quantized_file_alone_is_not_said_to_be_judged_against_the_float_model():
    wrong = result(EMULATOR, 1, accuracy=accuracy_of(1))
    alone = replace(wrong, workload=replace(wrong.workload, quantized=True))
    assert next(accuracy(View(study(wrong)))).startswith("Against the float model")
    assert next(accuracy(View(study(alone)))).startswith("Against the quantized file's own")


def test_advice_still_has_words_once_its_remedies_have_failed():
    for kind in wording.WORDS:
        values = example(kind).values
        keys = (*TRIED_KEYS, "options", "accuracy", "remedies")
        bare = Finding(kind, {name: values[name] for name in values if name not in keys})
        assert NO_WORDS not in wording.advice(bare), kind
