"""One reader for each of other tools' formats, all giving a `Reading`."""
