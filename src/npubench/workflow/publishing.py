"""The life of a script that publishes a study's folder."""

import sys
from collections.abc import Callable
from pathlib import Path

from npubench.errors import InputError, in_words
from npubench.store import index
from npubench.store.results import Study


def publish(write: Callable[[Study, Path], None]) -> None:
    folder = Path(sys.argv[1])
    try:
        write(index.load(folder), folder)
    except (InputError, OSError) as error:
        sys.exit(in_words(error))
