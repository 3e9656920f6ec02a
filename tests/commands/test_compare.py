import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import command
from made_up import CPU, NPU, accuracy_of, result, study

from npubench.commands.compare.changes import compare
from npubench.commands.compare.folder import read_folder
from npubench.errors import InputError
from npubench.report.files import write_tables
from npubench.store.records import Failure, Machine, Operator, Round


def published(folder, *results, **changes):
    write_tables(replace(study(*results), **changes), folder)
    return folder


def found(a, b):
    return compare(read_folder(a), read_folder(b), 10, 1)


def test_each_kind_of_regression_is_named_and_fails_the_gate(tmp_path):
    sizes = (1, 2, 3, 4, 5)
    a = published(tmp_path / "a", *(result(NPU, 5, k=k) for k in sizes), versions={"onnx": "1"})
    split = (Operator(name="a", op_type="Add", on_cpu=side) for side in (True, False))
    b = published(
        tmp_path / "b",
        result(NPU, 7, k=1),
        result(NPU, 3, k=2, accuracy=accuracy_of(20)),
        result(NPU, 5.01, k=3, operators=tuple(split)),
        replace(result(NPU, 5, k=4, failure=Failure("failed", "It crashed.")), rounds=()),
        result(NPU, 5, k=6),
        versions={"onnx": "2"},
    )
    run = command("compare", a, b, "--json")
    facts = json.loads(run.stdout)
    worse = {(c["cell"].split()[1], c["aspect"]) for c in facts["changes"] if c["regression"]}
    assert run.returncode == 1
    assert worse == {
        *(("k=1", "speed"), ("k=2", "accuracy"), ("k=3", "placement")),
        *(("k=3", "status"), ("k=4", "status")),
    }
    speeds = [c["verdict"] for c in facts["changes"] if c["aspect"] == "speed"]
    assert speeds == ["slower", "faster", "same"]
    assert facts["environment"] == {"versions.onnx": ["1", "2"]}
    assert [len(facts[side]) for side in ("only_in_a", "only_in_b")] == [1, 1]
    same = command("compare", a, a)
    assert (same.returncode, "0 regressions." in same.stdout.splitlines()) == (3, True)


def test_many_unchanged_cells_raise_no_alarm(tmp_path):
    rng = np.random.default_rng(0)

    def noisy(name):
        def rounds():
            return tuple(Round(samples_ns=(int(t),)) for t in 1e6 * rng.lognormal(0, 0.2, 5))

        cells = (replace(result(CPU, 1, k=k), rounds=rounds()) for k in range(1, 201))
        return published(tmp_path / name, *cells)

    speeds = found(noisy("a"), noisy("b")).changes
    assert sum(abs(np.log(change.ratio)) > 0.25 for change in speeds) >= 5
    assert not [change for change in speeds if change.verdict in ("faster", "slower")]


def test_cells_match_whatever_else_each_study_swept_and_however_it_was_saved(tmp_path):
    a = published(tmp_path / "a", result(CPU, 5))
    b = published(tmp_path / "b", result(CPU, 9), result(CPU, 1, k=8))
    (b / "tables" / "rounds.csv").unlink()
    text = (b / "summary.csv").read_text().replace(",", ";").replace("\n", "\r\n")
    (b / "summary.csv").write_bytes(text.encode("utf-16"))
    (change,) = found(a, b).changes
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(5 / 9))


def test_nothing_to_compare_is_an_error(tmp_path):
    a, b = published(tmp_path / "a", result(CPU, 5)), published(tmp_path / "b", result(NPU, 5))
    with pytest.raises(InputError, match="no cell in common"):
        found(a, b)
    with pytest.raises(InputError, match=r"holds no summary\.csv\. Did you mean .*/a\?"):
        read_folder(tmp_path)
    (a / "summary.csv").write_bytes((a / "summary.csv").read_bytes()[:-40])
    with pytest.raises(InputError, match="cut short"):
        read_folder(a)


def test_a_device_that_is_gone_fails_the_gate_although_its_row_has_no_mode(tmp_path):
    modes = [result(NPU, 5, mode=mode) for mode in ("burst", "balanced")]
    gone = result(NPU, 5, mode=None, failure=Failure("unavailable", "No driver."))
    gone = replace(gone, rounds=(), cell=replace(gone.cell, scenario=None))
    a = published(tmp_path / "a", result(CPU, 5), *modes)
    b = published(tmp_path / "b", result(CPU, 5), gone)
    assert (found(a, b).regressions, found(a, b).only_in_a, found(b, a).regressions) == (2, [], 0)


def with_rounds(folder, times_ms):
    rounds = tuple(Round(samples_ns=(int(1e6 * ms),)) for ms in times_ms)
    return published(folder, replace(result(CPU, 1), rounds=rounds))


def test_a_gate_that_could_miss_a_slowdown_says_so_and_can_fail(tmp_path):
    a, noisy = with_rounds(tmp_path / "a", [5, 6.5, 4]), with_rounds(tmp_path / "b", [7.5, 6, 10])
    run = command("compare", a, noisy)
    said = " ".join(run.stdout.split())
    assert run.returncode == 0
    assert "A slowdown of 1.5x could be missed in 1 of 1 timed cells" in said
    assert f"timing.rounds to about {found(a, noisy).speeds[0].rounds_needed}." in said
    assert command("compare", a, noisy, "--must-detect", 1.5).returncode == 3
    assert command("compare", a, noisy, "--must-detect", 1).returncode == 2
    # The same stored rounds can show no change at all.
    assert not found(a, a).meets_aim
    c, d = with_rounds(tmp_path / "c", [5, 5.1, 4.9]), with_rounds(tmp_path / "d", [5.1, 5, 4.95])
    assert command("compare", c, d, "--must-detect", 1.5).returncode == 0


def timed_in(batches, k=1):
    """A cell on a coarse clock, which gives every round the same time."""
    rounds = tuple(Round(samples_ns=(5000,), batch=batch) for batch in batches)
    return replace(result(CPU, 1, k=k), rounds=rounds)


@pytest.mark.parametrize(
    ("later", "status"), [("abc", 3), ("abcde", 3), ("ab", 3), ("xbz", 3), ("xyz", 0)]
)
def test_one_cell_that_shares_a_round_fails_the_gate(tmp_path, later, status):
    a = published(tmp_path / "a", timed_in("abc"), timed_in("abc", k=2))
    b = published(tmp_path / "b", timed_in(later), timed_in("xyz", k=2))
    run = command("compare", a, b, "--json")
    assert run.returncode == status
    assert len(json.loads(run.stdout)["not_timed_again"]) == bool(status)


@pytest.mark.parametrize("lost", [["rounds.csv"], ["rounds.csv", "samples.csv"]])
def test_the_same_rounds_are_known_without_their_table(tmp_path, lost):
    a, b = (published(tmp_path / name, result(CPU, 1.23456789)) for name in "ab")
    for name in lost:
        (b / "tables" / name).unlink()
    assert len(found(a, b).not_timed_again) == 1


def test_a_time_that_is_too_fast_to_be_true_is_no_gain(tmp_path):
    a = published(tmp_path / "a", result(NPU, 4, k=64), result(NPU, 12))
    b = published(tmp_path / "b", result(NPU, 4.01, k=64), result(NPU, 4))
    assert [change.verdict for change in found(a, b).speeds] == ["same", "inconclusive"]


def test_a_cells_processor_comes_from_the_manifest_or_else_is_its_whole_machine(tmp_path):
    machine = Machine(tag="ab12", host="", processor="Chip #2", cores=2, memory_gib=8, system="")
    made = result(NPU, 5)
    rounds = tuple(replace(timed, machine=machine) for timed in made.rounds)
    published(tmp_path, replace(made, rounds=rounds))
    assert [cell.processor for cell in read_folder(tmp_path).cells.values()] == ["Chip #2"]
    (tmp_path / "manifest.json").unlink()
    assert [cell.processor for cell in read_folder(tmp_path).cells.values()] == [machine.name]
