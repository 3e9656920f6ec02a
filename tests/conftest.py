import os

import pytest

import npubench  # noqa: F401  (turns off telemetry before any test imports a runtime)
from npubench.paths import KEEP_ROUNDS_VARIABLE


@pytest.fixture(scope="session", autouse=True)
def with_bytecode():
    """The tests start hundreds of Pythons, and each would otherwise compile the package anew."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session", autouse=True)
def keeping_rounds():
    """Tests run side by side, so chance would decide which rounds a second run times again."""
    os.environ[KEEP_ROUNDS_VARIABLE] = "1"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own working directory, and so its own store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
