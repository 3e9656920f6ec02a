import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest
from helpers import ROOT, TINY, plan_of
from made_up import CPU, NPU, result, study

import npubench
from npubench.analysis.view import View
from npubench.analysis.words import uncertain
from npubench.errors import InputError
from npubench.report.figures import own, style
from npubench.report.figures.draw import draw_figures
from npubench.report.files import write_tables
from npubench.store.records import Estimate

ODD_NAME = '=a_b & 100% $x$ #1 {\\input{nofile}} ~^ [*] <|> é 中文 ß -- `q` "r"'
_PUBLISH = """
import sys
from pathlib import Path
from npubench.commands.export import read_export
from npubench.commands.merge import publish
publish(read_export(Path(sys.argv[1])), Path("results/s"))
"""


def test_the_same_records_give_the_same_bytes_in_every_format(tmp_path):
    runs = []
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        command = [sys.executable, "-c", _PUBLISH, ROOT / "tests/store/format-1-export.zip"]
        runs.append(subprocess.Popen(command, cwd=tmp_path / name))
    assert [run.wait() for run in runs] == [0, 0]
    a, b = (
        {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        for folder in (tmp_path / name / "results/s" for name in "ab")
    )
    assert [name for name in a | b if a.get(name) != b.get(name)] == []
    figures = [entry["name"] for entry in json.loads(a["figures/captions.json"])]
    tables = [
        name.removesuffix(".csv") for name in a if name.startswith("tables/") and ".csv" in name
    ]
    assert len(figures) > 4 < len(tables)
    assert all(
        a[f"figures/{n}.{kind}"] for n in figures for kind in ("png", "svg", "pdf", "csv", "txt")
    )
    assert all(a[f"{name}.{kind}"] for name in tables for kind in ("md", "tex"))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex is on the PATH")
@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_the_latex_tables_compile_whatever_the_names(tmp_path, preamble):
    cells = [result(d, k, k=k, name=ODD_NAME) for k in range(1, 9) for d in (CPU, NPU)]
    write_tables(study(*cells), tmp_path)
    inputs = "".join(rf"\input{{tables/{p.name}}}\clearpage" for p in tmp_path.glob("tables/*.tex"))
    document = rf"\documentclass{{article}}{preamble}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    flags = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(
        ["pdflatex", *flags], cwd=tmp_path, capture_output=True, encoding="latin-1"
    )
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout
    assert r"\textbackslash{}" in (tmp_path / "tables/speed.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ((12.3456, 12.331, 12.359), ("12.35", "12.33 to 12.36")),
        ((12.3456, 11.9, 12.8), ("12.3", "11.9 to 12.8")),
        ((54.23, 45.1, 63.9), ("54", "45 to 64")),
        ((0.8256, 0.3836, 3.225), ("0.83", "0.38 to 3.2")),
        ((5.0, None, None), ("5.00", "")),
    ],
)
def test_digits_match_the_uncertainty(figures, words):
    assert uncertain(*figures) == words


@pytest.mark.parametrize("name", [ODD_NAME, "007", "NA"])
def test_load_gives_the_tables_with_their_names_intact(tmp_path, name):
    write_tables(study(result(CPU, 8, name=name), result(NPU, 2, name=name)), tmp_path)
    tables = npubench.load(str(tmp_path))
    assert list(tables.summary["workload"]) == [name] * 2
    assert tables["verdicts"]["ratio"].tolist() == [pytest.approx(4)]
    assert pd.isna(tables.summary["estimate_ms"]).all()
    with pytest.raises(AttributeError, match="Did you mean 'samples'"):
        _ = tables.sample


def test_a_study_adds_a_figure_and_sets_the_look(tmp_path):
    figure = {"name": "../Mine", "x": "k", "y": "gops", "hue": "mode", "facets": "device"}
    look = {"width_in": 4, "dpi": 50, "font_size": 7, "theme": "ticks", "formats": ["png"]}
    cells = [result(d, k, k=k, mode=m) for k in (8, 64) for d in (CPU, NPU) for m in ("a", "b")]
    draw_figures(study(*cells, figures=figure | {"filter": {"mode": "A"}}, **look), tmp_path)
    data = pd.read_csv(tmp_path / "figures/mine.csv")
    assert (len(data), set(data["mode"])) == (4, {"a"})
    assert int.from_bytes((tmp_path / "figures/mine.png").read_bytes()[16:20]) == 200
    assert not list(tmp_path.glob("figures/*.svg"))


def test_an_own_figure_never_draws_an_estimate_as_measured():
    cells = [result(NPU, 1, k=k, estimate=Estimate(ms=k)) for k in (1, 2)]
    made = study(*cells, figures=[{"x": "k", "y": y} for y in ("latency_ms", "estimate_ms")])
    style.use_theme(made.config["report"])
    axes = [own.own(View(made), asked).figure.axes[0] for asked in made.config["report"]["figures"]]
    assert [ax.lines[0].get_mfc() == "white" for ax in axes] == [False, True]
    assert "not measured" in axes[1].get_ylabel()


def test_each_swept_parameter_gets_its_axis():
    def cell(m, k):
        made = result(CPU, m * k, k=k)
        workload = replace(made.cell.workload, params={"m": m, "k": k})
        return replace(made, cell=replace(made.cell, workload=workload))

    sweeps = View(study(*(cell(m, k) for m in (1, 2, 3) for k in (8, 16, 32, 64)))).sweeps
    assert [(s.name, s.held, len(s.sizes)) for s in sweeps] == [
        ("k", "m=2", 4),
        ("m", "k=32", 3),
    ]


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"figures": {"x": "kk", "y": "gops"}}, "Did you mean 'k'"),
        ({"figures": {"x": "k", "y": "scheme"}}, "y must hold numbers"),
        ({"font": "DejaVu Serf"}, "Did you mean 'DejaVu Serif'"),
        ({"formats": ["png", "jpg"]}, "unknown format 'jpg'"),
    ],
)
def test_a_slip_in_the_look_is_refused_while_planning(report, message):
    with pytest.raises(InputError, match=message):
        plan_of([TINY], report=report)


def test_the_look_is_no_part_of_any_records_name():
    plain, styled = plan_of([TINY]), plan_of([TINY], report={"theme": "White"})
    assert (plain.cells, plain.digest() != styled.digest()) == (styled.cells, True)
