"""No published CSV file holds a cell that a spreadsheet would run."""

import csv
import io

import pytest
from made_up import NPU, result, study
from profile_samples import HEADER, VELA_LAYERS, qnn_run

import npubench
from npubench.importers.formats import read_file
from npubench.report.files import write_tables

NAMES = ["=CMD()", "@SUM(1)", "-1+CMD()", "a,+CMD()", "a;=CMD()", "a\n=CMD()", "'=CMD()", "'\tb"]


def vela_layers(name):
    cell = io.StringIO()
    csv.writer(cell).writerow([name])
    return VELA_LAYERS.replace("rescale\n", cell.getvalue())


def qnn_profile(name):
    return HEADER + qnn_run(2000, 60).replace("x_QuantizeLinear_token_1_2", name)


@pytest.mark.parametrize("vendors", [qnn_profile, vela_layers])
def test_names_are_guarded_in_every_file_and_read_back_whole(vendors, tmp_path):
    results = [result(NPU, 1.0, name=name, vendor_profile=vendors(name)) for name in NAMES]
    write_tables(study(*results), tmp_path)
    for path in tmp_path.rglob("*.csv"):
        for delimiter in ",;":
            lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
            cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
            run = [c for c in cells if c.startswith(("=", "@", "+", "-")) and "(" in c]
            assert run == [], path
    assert list(npubench.load(tmp_path).summary["workload"]) == NAMES
    copies = map(read_file, tmp_path.glob("profiles/*/*.csv"))
    names = {" ".join(reading.operators[1].name.split()) for reading in copies}
    assert names == {" ".join(name.split()) for name in NAMES}
