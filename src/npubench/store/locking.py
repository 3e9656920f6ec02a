"""One run at a time in a results folder."""

import functools

import filelock

from npubench.console import say
from npubench.store import store


@functools.cache
def lock_store() -> filelock.BaseFileLock:
    """Snakemake's own lock outlives kill -9. This one is held until the process ends, no longer."""
    store.STORE.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(store.STORE / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        say("Another run is using this results folder. Waiting for it to end.")
        lock.acquire()
    return lock
