"""The report's opening, the terminal's ending, and that words and figures agree."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from made_up import CPU, EMULATOR, NPU, accuracy_of, basis, compiled, result, study, with_spec

from npubench.analysis import too_fast
from npubench.analysis.prose import advice, scope
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.prose.lessons import lessons
from npubench.analysis.view import View
from npubench.finding import Finding
from npubench.report.figures import draw, ladder, own, predictions, shares, speed, style
from npubench.report.pages import write_pages
from npubench.report.terminal import closing
from npubench.store.records import (
    Estimate,
    Operator,
    OperatorCost,
    Port,
    Profile,
    Traffic,
)
from npubench.store.results import Imported, Reading

WRONG = accuracy_of(1.0)
MACS = 6 * 1500 * 1500 * 256


@pytest.fixture(autouse=True)
def theme():
    style.use_theme(study().config["report"])


def emulated(ms, scheme="u8_io", k=256, name="matmul", **check):
    known = {"evidence": "emulated", "profile": None, "estimate": Estimate(ms=ms, chip="sa8255")}
    made = result(EMULATOR, 1, mode=None, scheme=scheme, k=k, name=name, **known | check)
    return replace(made, rounds=(), cell=replace(made.cell, scenario=None))


def with_ladder(swept, steps, imported=()):
    made = study(*swept, *steps.values())
    places = list(enumerate(steps, len(swept)))
    ladder = [(label, position) for position, label in places]
    only = frozenset(position for position, _ in places)
    return View(replace(made, ladder=ladder, ladder_only=only, imported=imported))


def published(macs, params=None):
    reading = Reading(format="published", latency_ms=12.05, macs=macs)
    known = {"device": "laptop", "scheme": "u8", "source": "a post", "mae": None}
    return Imported(workload="matmul", params=params or {}, reading=reading, **known)


def flat(view):
    return " ".join(closing(view, Path()).split())


def test_the_report_opens_with_the_sizes_what_was_measured_and_three_lessons(tmp_path):
    cells = [
        with_spec(one, params={"m": 1500, "n": 750, "k": k})
        for k in (64, 128, 256, 512)
        for one in (result(CPU, k / 8, mode="all", k=k), emulated(k / 256, k=k))
    ]
    made = study(*cells)
    draw.draw_figures(made, tmp_path)
    write_pages(made, tmp_path)
    _, studied, learned, steps, *_ = (tmp_path / "report.md").read_text("utf-8").split("\n## ")
    assert "m=1500, n=750 and k from 64 to 512" in studied
    assert "Only the CPU was timed" in studied
    assert re.findall(r"^(\d)\. \*\*", learned, re.MULTILINE) == ["1", "2", "3"]
    assert "Measure a real NPU" in steps
    for text in (studied, learned, steps, *headlines(View(made)).values()):
        assert not re.search(r"\b(npu|cpu|matmul)\b", text)


def test_a_large_study_ends_with_a_short_table_and_a_few_lines():
    cells = [
        result(device, k / 64, mode=mode, scheme=scheme, k=k)
        for k in (64, 128, 256, 512, 1024)
        for scheme in ("fp32", "fp16", "u8", "u8_io", "s8", "a16w8")
        for device, mode in ((CPU, "all"), (CPU, "single"), (NPU, "burst"), (NPU, "balanced"))
    ]
    table, *rest = closing(View(study(*cells)), Path()).strip().split("\n\n")
    assert table.startswith("matmul k=256: 12 of the 120 cells")
    assert len("\n".join(rest).splitlines()) <= 14


def test_devices_of_one_kind_are_told_apart_and_a_users_name_keeps_its_case():
    other = replace(NPU, name="npu 8gen3", target=replace(NPU.target, chip="8gen3"))
    cells = result(NPU, 1), result(other, 1), result(CPU, 1, name="my.onnx", accuracy=WRONG)
    view = View(study(*cells, result(replace(CPU, name="board"), 1)))
    assert view.names.device("npu 8gen3") == "the NPU of the Snapdragon 8 Gen 3"
    assert view.names.device("board") == 'the CPU "board"'
    assert lessons(view)[0].lead.startswith("my.onnx in u8_io fails the error gate")


def test_a_device_goes_by_its_settings_and_only_our_own_titles_get_a_capital():
    plain = replace(NPU, family="npu")
    tuned = replace(plain, name="npu vtcm=4", settings="vtcm=4")
    view = View(study(result(plain, 1, name="the net.onnx"), result(tuned, 1, name="the net.onnx")))
    assert [view.names.device(name) for name in view.devices] == ["the NPU", "the NPU with vtcm=4"]
    assert scope.title(view) == "the net.onnx on the NPU"
    assert scope.title(View(study(result(NPU, 1)))) == "The MatMul on the NPU"


def test_no_lesson_lets_an_estimate_or_a_prediction_pass_for_a_time():
    view = View(study(emulated(2, name="resnet18", basis=basis())))
    timed = [one.lead for one in lessons(view) if " ms" in one.lead]
    assert len(timed) == 2
    assert all(re.search("estimates|predicted", lead) for lead in timed)
    assert next(scope.measured(view)) == "Nothing was timed."


def test_every_fallbacks_advice_is_printed_also_where_no_cure_is_known_or_the_answer_is_wrong():
    def falling(index, cure, **check):
        refusal = Finding.of("stated", detail=f"No {index}", advice=cure)
        refused = Operator(name="x", op_type="Erf", on_cpu=True, refusal=refusal)
        taken = Operator(name="y", op_type="Conv", on_cpu=False)
        return emulated(1, name=f"net{index}", operators=(refused, taken), **check)

    cures = [f"Apply cure {index}." for index in range(10)]
    cells = [*map(falling, range(10), cures), falling(10, ""), falling(11, "Both.", accuracy=WRONG)]
    view = View(study(*cells))
    for cure in (*cures, "Replace or remove the operators", "Both."):
        assert cure in flat(view)
    assert view.summary["reason"][10].endswith("move them to the graph's ends. This was not tried.")


def test_the_sentence_about_the_profile_has_the_figures_numbers():
    def profiled(scheme, op_type, share):
        costs = (
            OperatorCost(name="a", op_type=op_type, kind="compute", cost=share),
            OperatorCost(name="b", op_type="Cast", kind="conversion", cost=100 - share),
        )
        profile = Profile(evidence="measured", unit="us", operators=costs)
        return result(CPU, 1, mode="all", scheme=scheme, profile=profile)

    view = View(study(profiled("fp32", "MatMul", 100), profiled("u8", "QLinearMatMul", 54)))
    assert "take 54% to 100% of the profiled time" in headlines(view)["costs"]
    drawn = shares.time(view)
    assert list(drawn.data["convolutions and matrix products, %"]) == [100, 54]
    assert "46%" in drawn.title


@pytest.mark.parametrize(
    ("times", "title"),
    [
        (
            (6.6, 2, 1),
            "A better set-up cuts the compiler's estimate for the MatMul from 6.60 ms to 1",
        ),
        ((6.6, 1, 1.25), 'The steps up to "b" cut'),
        ((1, 2, 3), "No step of the ladder clearly lowers"),
    ],
)
def test_a_ladders_title_names_its_best_step_unless_that_is_the_last(times, title):
    steps = dict(zip("abc", map(emulated, times, ("u8", "s8", "u8_io")), strict=True))
    view = with_ladder([], steps)
    assert ladder.ladder(view).title.startswith(title)
    assert title in headlines(view)["ladder"]


@pytest.mark.parametrize(
    ("theirs", "is_drawn"),
    [
        (published(MACS), True),
        (published(137 * MACS, {"k": 256}), False),
        (published(None, {"k": 256}), True),
        (published(None), False),
    ],
)
def test_a_published_time_joins_the_ladder_only_if_it_is_of_the_same_work(theirs, is_drawn):
    view = with_ladder([], {"a": emulated(2, "u8"), "b": emulated(1)}, [theirs])
    assert len(ladder.ladder(view).figure.axes) == 1 + is_drawn


def test_an_estimate_that_falls_as_the_work_grows_is_doubted_and_never_the_best():
    steps = {"a": emulated(4, "u8"), "b": emulated(2), "c": emulated(0.5, k=6 * 256)}
    view = with_ladder([], steps)
    assert too_fast.doubted(view.study) == {2}
    assert "to 2.00 ms" in ladder.ladder(view).title
    assert "with 6.0 times less work the same set-up gets 2.00 ms" in flat(view)
    assert not too_fast.doubted(study(emulated(2), emulated(2, k=6 * 256)))


def test_a_16_bit_scheme_is_never_said_to_need_8_bits():
    costs = (OperatorCost(name="q", op_type="Quantize", kind="conversion", cost=1),)
    profile = Profile(evidence="measured", unit="us", operators=costs)
    made = result(NPU, 1, scheme="a16w8", profile=profile)
    wide = replace(made.model, inputs=(Port(name="x", dtype="uint16", scale=0.1),))
    view = View(study(replace(made, model=wide)))
    assert view.summary["demands"][0] == "16-bit buffers"
    (step,) = advice.improvements(view)
    assert "16-bit integer inputs" in step.text
    assert "8-bit" not in step.text


ASKED = {"x": "k", "y": "estimate_ms", "filter": {}, "log_x": False, "log_y": False}


def test_a_users_figure_has_words_and_units_and_no_cell_of_the_ladder():
    moved = Traffic(read_bytes=3_000_000, write_bytes=1, spill_bytes=0, fill_bytes=0)
    swept = [emulated(k / 64, k=k, traffic=moved) for k in (64, 128)]
    view = with_ladder(swept, {"a": emulated(9, "u8", k=64), "b": emulated(8, "s8", k=64)})
    drawn = own.own(view, ASKED | {"hue": "scheme"})
    assert list(drawn.data["estimate_ms"]) == [1, 2]
    assert drawn.title == "Estimated time of the MatMul against k, by scheme"
    (ax,) = own.own(view, ASKED | {"y": "read_bytes"}).figure.axes
    assert ax.get_ylabel() == "Planned memory reads, MB\n(not measured)"
    assert list(ax.lines[0].get_ydata()) == [3, 3]
    (ax,) = own.own(view, ASKED | {"x_label": "Depth", "y_label": "Cost"}).figure.axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Depth", "Cost\n(not measured)")


def test_a_time_far_from_its_prediction_is_still_on_the_axis():
    (ax,) = predictions.predictions(View(study(result(NPU, 300, basis=basis())))).figure.axes
    assert ax.get_xlim()[1] > 300


def test_a_search_is_about_its_best_set_up_and_not_a_faster_one_that_was_never_run(tmp_path):
    never_run = compiled(EMULATOR, compile_only=True, estimate=Estimate(ms=0.5, chip="sa8255"))
    cells = (
        emulated(4, "as_is"),
        with_spec(emulated(2), rewrites=("split_heads",)),
        with_spec(never_run, rewrites=("conv_2d",)),
    )
    first = lessons(View(study(*cells, kind="search")))[0].lead
    assert "2.00 ms for the MatMul after split_heads" in first
    assert "(4.00 ms)" in first
    draw.draw_figures(study(*cells), tmp_path)
    titles = {
        one["name"]: one["title"]
        for one in json.loads((tmp_path / "figures/captions.json").read_bytes())
    }
    assert titles["latency"].endswith("at an estimated 2.00 ms")


@pytest.mark.parametrize("width_in", [6.5, 9.5])
def test_no_text_touches_a_figures_edge_and_no_title_leans_on_another(width_in):
    moved = Traffic(read_bytes=10**8, write_bytes=10**7, spill_bytes=0, fill_bytes=0)
    long = "a_model_with_quite_a_long_name_for_its_file.onnx"
    swept = [result(CPU, k / 8, mode=m, k=k) for k in (64, 256) for m in ("single", "all")]
    swept += [emulated(2, s, name=n, traffic=moved) for s in ("u8", "s8") for n in (long, "b.onnx")]
    demanding = emulated(0.25)
    asks = replace(demanding.workload, demands=("buffers padded to 1504 rows and 1504 columns",))
    steps = {"The original": emulated(12.7, "u8"), "Padded": replace(demanding, workload=asks)}
    view = with_ladder(swept, steps, [published(MACS)])
    style.use_theme(view.study.config["report"] | {"width_in": width_in})
    figures = list(filter(None, (make(view) for make in draw.FIGURES.values())))
    assert len(figures) >= 6
    for drawn in figures:
        style.lay_out(drawn.figure, 100)
        box, (width, height) = drawn.figure.get_tightbbox(), drawn.figure.get_size_inches()
        assert min(box.x0, box.y0, width - box.x1, height - box.y1) > 0.05, drawn.title
        assert not re.match("Of these|In these|These ", drawn.title)


def noisy(made):
    """With rounds that disagree by a factor of four."""
    factors = (0.5, 2, 1, 0.6, 1.7)
    return replace(
        made,
        rounds=tuple(
            replace(one, samples_ns=tuple(int(ns * factor) for ns in one.samples_ns))
            for one, factor in zip(made.rounds, factors, strict=True)
        ),
    )


def test_noise_is_no_gain_in_a_ladder_a_search_or_a_verdicts_title():
    steps = {"a": result(NPU, 1.2, scheme="u8"), "b": noisy(result(NPU, 1))}
    assert ladder.ladder(with_ladder([], steps)).title.startswith("No step")
    rewritten = with_spec(noisy(result(NPU, 1)), rewrites=("split_heads",))
    assert "split_heads" not in lessons(View(study(result(NPU, 1.2), rewritten)))[0].lead
    cells = [one for k in (1, 2) for one in (result(CPU, 1.2, k=k), noisy(result(NPU, 1, k=k)))]
    assert (
        "neither clearly faster nor slower" in draw.FIGURES["verdicts"](View(study(*cells))).title
    )


def test_the_terminal_says_when_verdicts_differ_and_when_the_cpu_helped():
    both = (Operator(name="a", op_type="Conv", on_cpu=side) for side in (True, False))
    cells = [result(CPU, 5, k=64), result(NPU, 2, k=64), result(CPU, 6, k=96)]
    said = flat(View(study(*cells, result(NPU, 9, k=96, operators=tuple(both)))))
    assert "faster in 1 of 2 comparisons" in said
    assert "with the CPU doing part of the work" in said


def test_a_model_on_several_chips_counts_once_and_each_chip_is_named():
    other = replace(EMULATOR, name="npu 8gen3", target=replace(EMULATOR.target, chip="8gen3"))
    said = headlines(View(study(compiled(EMULATOR), compiled(other))))["placement"]
    assert said.count("Not on real hardware") == 1
    assert "the model compiled wholly for the NPU of the Snapdragon X Elite and Snap" in said


def test_a_set_up_that_lost_gets_no_advice():
    costs = (OperatorCost(name="q", op_type="Quantize", kind="conversion", cost=1),)
    loser = result(
        CPU, 9, scheme="a16w8", profile=Profile(evidence="measured", unit="us", operators=costs)
    )
    assert list(advice.improvements(View(study(loser))))
    assert not list(advice.improvements(View(study(loser, result(CPU, 1, profile=None)))))


def test_a_users_figure_says_when_a_mark_is_missing():
    view = View(study(emulated(1), emulated(None, k=512), result(CPU, 1)))
    assert "Not drawn: 1 cell with no estimate_ms." in own.own(view, ASKED).caption


def test_estimates_stand_beside_what_others_measured_and_never_on_its_scale():
    theirs = replace(published(MACS), chip="x_elite")
    view = with_ladder([], {"a": emulated(2, "u8"), "b": emulated(1)}, [theirs])
    assert "12.05 ms in u8 on one, where the estimate is 2.00 ms" in headlines(view)["ladder"]
    ours, others = ladder.ladder(view).figure.axes
    assert ours.get_xlim() != others.get_xlim()
    assert "stands in for the Snapdragon X Elite" in " ".join(ours.get_title().split())


def test_the_lesson_on_answers_names_what_was_not_checked():
    unrun = compiled(EMULATOR, name="resnet18", compile_only=True)
    assert lessons(View(study(emulated(1), unrun)))[0].lead.endswith("checked for ResNet-18.")


@pytest.mark.parametrize(("npu_ms", "scale"), [(4, "linear"), (0.1, "log")])
def test_devices_of_very_different_speed_share_a_logarithmic_scale(npu_ms, scale):
    times = (CPU, 8), (NPU, npu_ms)
    view = View(study(*(result(one, ms * k, k=k) for k in (1, 2) for one, ms in times)))
    cpu, npu = speed.throughput(view, view.sweeps[0]).figure.axes
    assert (cpu.get_yscale(), cpu.get_ylim()) == (scale, npu.get_ylim())
