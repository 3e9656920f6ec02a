import subprocess
import sys

import pandas as pd
import pytest
from made_up import CPU, NPU, result, study, with_spec

import npubench
from npubench.analysis.columns import COLUMNS
from npubench.report.files import write_tables


def test_every_published_column_is_registered(tmp_path):
    write_tables(study(result(CPU, 8), result(NPU, 2)), tmp_path)
    published = {name for path in tmp_path.rglob("*.csv") for name in pd.read_csv(path)}
    assert published - COLUMNS.keys() == {"k"}


@pytest.mark.parametrize("name", ["step", "ratio", "count", "rows"])
def test_a_parameter_may_have_the_name_of_another_tables_column(tmp_path, name):
    cells = (with_spec(result(device, 1), params={name: 123456789}) for device in (CPU, NPU))
    write_tables(study(*cells), tmp_path)
    assert list(npubench.load(tmp_path).summary[name]) == [123456789] * 2


def test_load_reads_a_summary_that_a_spreadsheet_saved(tmp_path):
    write_tables(study(result(CPU, 8.5, name="007")), tmp_path)
    path = tmp_path / "summary.csv"
    saved = pd.read_csv(path, dtype={"workload": str}).to_csv(sep=";", decimal=",", index=False)
    path.write_bytes(f"Results, by device\n\n{saved};;\n".encode("utf-16"))
    (row,) = npubench.load(tmp_path).summary.itertuples()
    assert (row.workload, row.k, row.latency_ms) == ("007", 256, 8.5)


def test_load_does_not_take_grouped_thousands_for_decimals(tmp_path):
    (tmp_path / "summary.csv").write_text('label,macs\nm,"1,234"\n')
    assert list(npubench.load(tmp_path).summary["macs"]) == ["1,234"]


def test_the_report_imports_no_runtime_and_leaves_scipy_importable():
    program = """
import sys
from npubench.report import files, pages
from npubench.report.figures import draw, style
style.import_seaborn()
assert not [name for name in sys.modules if name.startswith(("onnxruntime", "scipy.stats"))]
import scipy.stats
"""
    subprocess.run([sys.executable, "-c", program], check=True)
