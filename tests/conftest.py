import gc
import os
import sys
from unittest import mock

import pytest
from shared_workers import sharing_workers

from npubench.hardware import machine
from npubench.paths import KEEP_ROUNDS_VARIABLE


def pytest_configure():
    # The tests start hundreds of Pythons, and each would otherwise compile the package anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # Tests run side by side, so chance would decide which rounds a second run times again.
    os.environ[KEEP_ROUNDS_VARIABLE] = "1"
    # numpy's idle threads spin on the core that the other tests need.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # The imports make a great many objects, none of them garbage.
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shared_workers():
    with sharing_workers():
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test has its own working directory, and so its own store."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def own_machine():
    """A test may pose as another machine, and a runtime may set variables. Neither outlasts it."""
    facts = machine.identity, machine.version
    with mock.patch.dict(os.environ):
        yield
    for fact in facts:
        fact.cache_clear()
