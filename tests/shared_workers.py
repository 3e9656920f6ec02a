"""One pool of workers for all the tests of a process.

A worker takes a second to import, and most jobs of a test take a tenth of that. Each job still
runs in a new fork, and each round in a new interpreter, so none sees what another test did.
A device is probed once, as it is for all the studies in a user's store.
"""

import contextlib
import os
from unittest import mock

from npubench.execution import launcher
from npubench.execution.children import Children
from npubench.execution.pool import Pool
from npubench.specs import Target
from npubench.worker.jobs import PROBE
from npubench.worker.protocol import FORKS


def _environment():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def _is_plain_probe(task):
    """Options may name a file, which a test may then change."""
    return task.function == PROBE and isinstance(task.job, Target) and not task.job.options


@contextlib.contextmanager
def sharing_workers():
    children, usual_environment = Children(), _environment()
    shared, probes = Pool(children), {}

    def is_shared(python):
        # A test that sets a variable, such as PYTHONPATH, wants workers that start with it.
        return FORKS and not python and _environment() == usual_environment

    class SharingPool(Pool):
        def run(self, batch, scratch):
            tasks = [task for model in batch for task in model]
            if not all(is_shared(task.python) for task in tasks):
                return super().run(batch, scratch)
            if not _is_plain_probe(tasks[0]):
                return shared.run(batch, scratch)
            if (device := repr(tasks[0].job)) not in probes:
                probes[device] = list(shared.run(batch, scratch))
            return iter(probes[device])

        def start_ahead(self, python, mode, count=1):
            if not is_shared(python):
                super().start_ahead(python, mode, count)

    with mock.patch.object(launcher, "Pool", SharingPool):
        yield
    shared.close()
    children.close()
