"""Bounds that no real study comes near, so that a slip is refused at once and not after hours."""

from npubench.errors import InputError

MOST_CELLS = 100_000
MOST_ROUNDS = 1000
# 16 GiB in 32-bit floats.
MOST_ELEMENTS = 2**32
# Of a generated graph's repeated parts.
MOST_REPEATS = 10_000
MOST_FILE_BYTES = 2**36
MOST_STUDY_BYTES, MOST_VALUES, MOST_DEPTH = 4_000_000, 200_000, 32


def require(count: int, most: int, what: str, cure: str) -> None:
    if count > most:
        shown = f"{count:,}" if count < 10**18 else "over 10^18"
        fact = shown.join(what.rsplit("{}", 1))
        raise InputError(f"{fact}, and the limit is {most:,}. {cure}")
