import os

import pytest

import npubench  # noqa: F401  (turns off telemetry before any test imports a runtime)


@pytest.fixture(scope="session", autouse=True)
def with_bytecode():
    """The tests start hundreds of Pythons, and each would otherwise compile the package anew."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own working directory, and so its own store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
