"""The `npubench` program: how bad input and Ctrl-C end a command."""

import atexit
import gc
import io
import signal
import sys

from npubench.errors import CellError, InputError, StoppedError, in_words

_INTERRUPTED = 130


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows pipe can't encode every name that a model may hold.
        sys.stdout.reconfigure(errors="replace")
    # The imports make a great many objects, none of them garbage.
    gc.set_threshold(100_000)
    # Without this, the exit spends half a second on a last garbage collection.
    atexit.register(gc.freeze)
    # As Ctrl-C does, it ends the workers and says how to go on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Imported here, so that Ctrl-C during the imports is caught too.
        from npubench.cli.app import app

        app()
    except (InputError, CellError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except (StoppedError, OSError) as error:
        print(f"error: {in_words(error)}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
