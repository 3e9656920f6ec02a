"""Find out whether a checked model can be timed on shared buffers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.backends import native_log
from npubench.backends.qnn import messages
from npubench.backends.qnn import session as qnn
from npubench.backends.qnn.options import SHARED_MEMORY
from npubench.backends.qnn.shared_memory import SharedBuffers
from npubench.backends.sessions import VERBOSE, logging_at
from npubench.models import runtime
from npubench.models.runtime import Feed
from npubench.specs import Target
from npubench.store.records import Check


def not_used(why: str = "") -> str:
    return f"Shared memory was not used{why and f' ({why})'}, so each run copies the buffers."


def try_shared_memory(target: Target, model: Path, feed: Feed, check: Check) -> Check:
    """The check, which has dropped the option so far, with the option back if it works."""
    if SHARED_MEMORY not in check.dropped_options:
        return check
    dropped = {k: v for k, v in check.dropped_options.items() if k != SHARED_MEMORY}
    if why := _why_not(target.without(dropped), model, feed):
        dropped[SHARED_MEMORY] = not_used(why)
    return replace(check, dropped_options=dropped)


def _why_not(target: Target, model: Path, feed: Feed) -> str:
    try:
        with logging_at(VERBOSE):
            session = qnn.open_timed(target, "burst", model, VERBOSE)
            buffers = SharedBuffers(session, qnn.plugin()[0][0], feed)
            start = native_log.position()
            buffers.run()
            log = native_log.since(start)
        same = all(map(np.array_equal, buffers.outputs(), runtime.run_once(session, feed)))
    except Exception as error:
        return runtime.plain_message(error)
    if not messages.shares_every_buffer(log):
        return "the plugin still took ordinary buffers"
    return "" if same else "it changed the answer"
