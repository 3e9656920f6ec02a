"""The flags of a cure must work in the user's own command."""

from dataclasses import replace
from pathlib import Path

from made_up import EMULATOR, basis, result, study, with_spec

from npubench.analysis import attempts, next_step, remedies
from npubench.analysis.wording import catalog as wording
from npubench.finding import Finding, Remedy
from npubench.store.records import Advice, Attempt, Operator

LOWER = Remedy("rewrites", "lower_rank")


def cured_by(*change, **spec):
    fallen = Operator(name="n", op_type="Det", on_cpu=True, refusal=Finding("no_reason"))
    cell = with_spec(result(EMULATOR, 1, operators=(fallen,)), file=Path("a.onnx"), **spec)
    return replace(cell, advice=Advice(attempts=(Attempt(remedies=change, status="ok"),)))


def test_flags_that_would_add_to_the_users_own_are_said_to_replace_them():
    cut = Remedy("outputs", ("inner",))
    cells = cured_by(cut), cured_by(cut, outputs=("y",)), cured_by(LOWER, rewrites=("conv_2d",))
    replaced = [next_step.of(cell, study(cell)).get("replaces") for cell in cells]
    assert replaced == [(), ("--outputs",), ("--rewrite",)]


def test_only_a_scheme_is_for_the_other_models_too():
    other, cells = (
        result(EMULATOR, 1, name="b"),
        [cured_by(LOWER), cured_by(*remedies.schemes("u8"))],
    )
    assert [next_step.of(cell, study(cell, other)).get("alone") for cell in cells] == [True, False]
    assert not next_step.of(cells[0], study(cells[0])).get("alone")


def test_a_users_own_rewrite_keeps_its_folder():
    cell = cured_by(LOWER, rewrites=("mine.py:same",))
    asked = study(cell)
    asked.config["sweeps"][0]["rewrites"] = ["my tools/mine.py:same"]
    assert next_step.of(cell, asked).get("flags") == "--rewrite 'my tools/mine.py:same+lower_rank'"


def test_names_are_quoted_in_advice_that_was_not_tried():
    size = Finding.of("data_dependent_shape", Remedy("outputs", ("a;b", "c d")), switches=("e f",))
    assert "--outputs 'a;b,c d'" in wording.advice(size)
    assert "--pin 'e f=VALUE'" in wording.advice(replace(size, remedies=()))


def test_simplify_is_not_advised_after_a_rewrite_that_includes_it():
    assert not remedies.applicable(
        [Remedy("rewrites", "simplify")], cured_by(rewrites=("conv_2d",))
    )


def test_another_chips_estimate_only_ranks_an_attempt():
    cell = result(EMULATOR, 1, evidence="emulated", basis=basis())
    attempt = attempts.attempt_of((), cell, study(cell))
    assert (attempt.ms, attempt.stand_in_ms) == (None, 2.0)
