"""The words for how raw data was divided and prepared, and for a task's score that falls short."""

WORDS: dict[str, str | tuple[str, str]] = {
    "raw.split": (
        "[{truncated?}Only {total:,} of the samples were drawn from the files. ]"
        "[The {total:,} samples were divided by lot: {aside:,} to calibrate on, {tested:,} for the "
        "search, and {held_out:,} for the final test."
        "|The {total:,} samples were divided by lot: {tested:,} for the search, and {held_out:,} "
        "for the final test."
        "|Of the {total:,} samples, {aside:,} were set aside by lot. A scheme that calibrates does "
        "so on those, and is scored on the other {tested:,}. Any other is scored on all."
        "|{given?}All {total:,} samples are scored. Other files calibrate."
        "|With only {total:#sample}, a scheme calibrates on those that it is scored on.]"
    ),
    "raw.unreadable": "{count:#file} could not be decoded, and played no part.",
    "raw.cut": "The end of {count:#sample} was cut off, to fit the model's length.",
    "raw.resized": "The model takes one size, so {count:#image} had to be stretched to it.",
    "raw.no_pairs": (
        "The model is for a question and a passage, but each sample has one text. Give both, "
        "with a tab between them, or as the columns `text` and `text_pair`."
    ),
    "miss.emulated": (
        "On the emulated samples alone, the task agreement is {reached:.4g}, below the gate of "
        "{least:g}."
    ),
    "unchecked.no_answers": (
        "The float model gives no {unit} for these samples, so there was none to compare.",
        "Give samples in which it finds some, or judge its outputs alone with --task none.",
    ),
    "unchecked.on_cpu": (
        "The emulator would take many minutes for one sample of this size, so only the CPU "
        "answered, in the device's arithmetic.",
        "Use smaller sizes (--dim), or wait for it with --device-samples 1 --timeout 1800.",
    ),
}
