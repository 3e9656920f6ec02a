import json
from pathlib import Path

import pytest
from made_up import EMULATOR, NPU, basis, compiled, result, study

import npubench
from npubench.analysis.prose.headlines import headlines
from npubench.analysis.view import View
from npubench.report import terminal
from npubench.report.figures import own, predictions, style
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.report.pages import write_pages
from npubench.store.records import Segment


def part(name, macs, ms, **more):
    return Segment(first=name, last=name, op_types={"Conv": 1}, macs=macs, estimate_ms=ms, **more)


PARTS = (
    part("stem1", 1, 0.3, has_1d_convolution=True),
    part("stem2", 4, 0.7),
    part("body", 95, 1.0),
)


def test_every_output_says_that_a_prediction_is_not_measured(tmp_path):
    made = study(compiled(EMULATOR, basis=basis(), segments=PARTS))
    for step in (write_tables, draw_figures, write_pages):
        step(made, tmp_path)
    figures = json.loads((tmp_path / "figures/captions.json").read_text(encoding="utf-8"))
    titles = {entry["name"]: entry["title"] for entry in figures}
    assert titles["chips"].startswith("Predicted, not measured")
    assert titles["parts"].startswith("Estimated, not measured")
    for name in ("chips", "predictions", "parts"):
        assert "measurement" in (tmp_path / f"tables/{name}.md").read_text(encoding="utf-8")
    text = terminal.closing(View(made), Path())
    assert "Predicted ms, not measured: the best case, in burst mode" in text
    assert "Snapdragon 8 Elite Gen 5" in text
    assert "Measured ms" not in text
    tables = npubench.load(tmp_path)
    assert len(tables.chips) == 12
    assert tables.speed.empty and tables.expected.empty


def test_a_real_chips_time_is_filled_and_its_prediction_hollow():
    view = View(study(result(NPU, 3, basis=basis())))
    style.use_theme(view.study.config["report"])
    (ax,) = predictions.predictions(view).figure.axes
    marks = {line.get_mfc() == "white": line.get_xdata()[0] for line in ax.lines}
    assert marks == {True: view.summary["predicted_ms"][0], False: pytest.approx(3)}
    asked = {"x": "scheme", "y": "predicted_ms", "filter": {}, "log_x": False, "log_y": False}
    (ax,) = own.own(view, asked).figure.axes
    assert (ax.get_ylabel(), ax.lines[0].get_mfc()) == (
        "Predicted time, ms\n(not measured)",
        "white",
    )


def test_neighbouring_slow_parts_are_one_finding():
    view = View(study(compiled(EMULATOR, basis=basis(), segments=PARTS)))
    (found,) = view.findings[view.findings["kind"] == "slow_part"].itertuples()
    assert "from 'stem1' to 'stem2' (2 Conv) has 50% of the estimate, and 5.0% of" in found.detail
    assert "1-D convolutions as 2-D" in found.next_step
    assert list(view.parts["estimate_pct"]) == pytest.approx([15, 35, 50])


def test_parts_in_proportion_are_no_finding():
    parts = part("first", 45, 0.8), part("second", 55, 1.2)
    view = View(study(compiled(EMULATOR, basis=basis(), segments=parts)))
    assert "slow_part" not in set(view.findings["kind"])
    assert "'second' (1 Conv) has 60% of the estimate" in headlines(view)["parts"]
