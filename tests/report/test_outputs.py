import json
from dataclasses import replace

import pandas as pd
from made_up import CPU, NPU, result, study
from markdown_it import MarkdownIt

from npubench.analysis.view import View
from npubench.report.figures import speed, style
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store.records import Check, Estimate, Failure


def publish(folder, *results):
    for step in (write_tables, draw_figures, write_pages):
        step(study(*results), folder)
    titles = json.loads((folder / "figures/captions.json").read_text(encoding="utf-8"))
    return {entry["name"]: entry["title"] for entry in titles}


def test_a_chips_results_give_modes_and_a_share_of_the_peak(tmp_path):
    modes = {"burst": 12.05, "power_saver": 48.2}
    results = [result(NPU, ms * k / 256, mode=m, k=k) for m, ms in modes.items() for k in (64, 256)]
    titles = publish(tmp_path, *results, result(CPU, 8.42, mode="all"))
    assert titles["modes"].endswith("0.250 times its speed on the NPU in burst mode")
    assert "40% of the time" in titles["time"]
    for name in ("verdicts.csv", "modes.csv"):
        drawn, listed = (pd.read_csv(tmp_path / folder / name) for folder in ("figures", "tables"))
        assert list(drawn) == list(listed)
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "1.3% of the advertised peak" in report
    assert "Not on real hardware" not in report


def test_an_estimate_is_hollow_dashed_and_in_a_panel_of_its_own():
    estimate = {"evidence": "emulated", "estimate": Estimate(chip="sa8255", ms=0.7)}
    results = [result(CPU, 8, k=k, mode="all") for k in (64, 256)]
    results += [result(NPU, 1, k=k, mode=None, **estimate) for k in (64, 256)]
    view = View(study(*results))
    style.use_theme(view.study.config["report"])
    measured, estimated = speed.throughput(view, view.sweeps[0]).figure.axes
    assert "not measured" in estimated.get_title()
    looks = [
        (ax.lines[0].get_linestyle(), ax.lines[0].get_mfc() == "white")
        for ax in (measured, estimated)
    ]
    assert looks == [("-", False), ("--", True)]


def test_a_sweep_from_a_size_of_0_is_drawn_without_that_size(tmp_path):
    titles = publish(tmp_path, *(result(CPU, 2 + k / 32, k=k, mode="all") for k in (0, 64, 256)))
    assert "k=256" in titles["throughput"]
    assert len(pd.read_csv(tmp_path / "figures/throughput.csv")) == 2


def test_names_stay_text_everywhere(tmp_path):
    name = "=1+1 <script>x</script> | *a* $\\frac$ [l](u) \x1b[31m"
    publish(tmp_path, result(replace(NPU, name="_<b>"), 1.0, name=name))
    assert pd.read_csv(tmp_path / "summary.csv")["workload"][0] == f"'{name}"
    markdown = MarkdownIt().enable("table").render((tmp_path / "report.md").read_text("utf-8"))
    for page in (markdown, (tmp_path / "report.html").read_text("utf-8")):
        assert "=1+1 &lt;script&gt;x&lt;/script&gt; | *a* $\\frac$ [l](u)" in page
        assert not any(tag in page for tag in ("<script>x", "<b>", '<a href="u'))
    assert "\x1b" not in (tmp_path / "summary.txt").read_text("utf-8")
    assert len(list((tmp_path / "profiles").iterdir())) == 1


def test_a_study_where_everything_failed_still_reports(tmp_path):
    failed = replace(result(NPU, 1.0), check=Check(failure=Failure("failed", "It crashed.")))
    assert publish(tmp_path, failed) == {}
    assert "It crashed." in (tmp_path / "report.html").read_text("utf-8")
    assert "1 cell: 1 failed" in (tmp_path / "summary.txt").read_text("utf-8")
