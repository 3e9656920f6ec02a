"""Steps whose failure loses a detail, but not the result."""

import contextlib
import logging
from collections.abc import Iterator

_log = logging.getLogger(__name__)
# Workers set logging up. Without a handler, a command such as `inspect` would print these too.
_log.addHandler(logging.NullHandler())


@contextlib.contextmanager
def best_effort(step: str) -> Iterator[None]:
    """Log any exception in the block with its traceback, and carry on."""
    try:
        yield
    except Exception:
        _log.warning("%s failed, and was skipped.", step, exc_info=True)
