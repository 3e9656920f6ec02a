import subprocess
import sys

import numpy as np
import onnx
from calibration.compiled_twin import Twin
from helpers import ROOT, needs_qnn, normal, parse, save

from npubench.analysis import fit, published
from npubench.backends.qnn import PREDICTOR


@needs_qnn
def test_a_twin_is_quantized_and_compiled_as_qualcomm_does(tmp_path):
    """The twin's own rule needs PyTorch, so its output is written here."""
    graph = """g (float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y) {
        [wide] a = Conv(x, w) [narrow] y = Conv(a, v) }"""
    twin = tmp_path / "results/calibration/twins/resnet18"
    # Enough channels that their scales are a large tensor.
    save(twin / "model.onnx", parse(graph, w=normal(512, 8, 1, 1), v=normal(8, 512, 1, 1)))
    np.savez(twin / "inputs.npz", x=normal(1, 8, 8, 8))
    table = "results/calibration/compiled/resnet18/w8a8.csv"
    snakefile = ROOT / "workflow/calibration/Snakefile"
    command = [sys.executable, "-m", "snakemake", "-s", snakefile, "--cores", "1", table]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    (row,) = published.read(tmp_path / table, Twin)
    assert (row.family, row.computed_in, row.depth, row.io_bytes) == ("resnet", "int8", 2, 1024)
    assert (row.macs, row.compiler) == (2 * 64 * 8 * 512, fit.shipped(PREDICTOR).compiler)
    assert row.ms > 0
    model = onnx.load(tmp_path / "results/calibration/models/resnet18/w8a8/model.onnx")
    (scales,) = (one for one in model.graph.initializer if one.name == "w_scale")
    expected = np.abs(normal(512, 8)).max(axis=1) / 127
    assert np.allclose(onnx.numpy_helper.to_array(scales), expected, rtol=0.01)
