import pkgutil
import subprocess
import sys

import pytest

from npubench.config.schema import Sweep
from npubench.kinds import KINDS, LANGUAGE_MODEL, SINGLE_RUN, Function
from npubench.models.decoder.known import ARCHITECTURES
from npubench.specs import WorkloadSpec


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.noun)
def test_all_that_a_kind_names_exists(kind):
    functions = [value for value in vars(kind).values() if isinstance(value, Function)]
    assert all(callable(pkgutil.resolve_name(function)) for function in functions)
    assert {*kind.sweep_keys, *kind.refused_keys} <= Sweep.model_fields.keys()
    assert set(kind.default_scenarios) <= set(kind.scenarios)


def test_an_outline_keeps_the_kind_and_names_no_file(tmp_path):
    plain = WorkloadSpec(name="m", file=tmp_path, inputs=(tmp_path,))
    llm = WorkloadSpec(name="m", decoder=ARCHITECTURES["llama3_1b"], weights=(tmp_path,))
    assert [spec.outline.kind for spec in (plain, llm)] == [SINGLE_RUN, LANGUAGE_MODEL]
    assert plain.outline.files == llm.outline.files == []


@pytest.mark.parametrize(
    ("functions", "unwanted"),
    [
        (["expand", "adapt_scheme"], {"onnx", "onnxruntime"}),
        (["loader"], {"onnx", "pandas", "pydantic"}),
    ],
)
def test_planning_and_timing_import_nothing_heavy_for_any_kind(functions, unwanted):
    named = (getattr(kind, function) for kind in KINDS for function in functions)
    modules = [name.partition(":")[0] for name in named if isinstance(name, Function)]
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    assert unwanted.isdisjoint(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
