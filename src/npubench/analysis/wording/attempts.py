"""The words for advice that was tried, and for advice that was not."""

_OUTCOME = (
    "Tried `{flags}`: "
    "[{cpu_ops} of {total:#operator} on the CPU|all on the {accelerator}|it passes]"
    "[, {snr_db:.0f} dB emulated{emulated?}|, {snr_db:.0f} dB on a stand-in{on_stand_in?}"
    "|, {snr_db:.0f} dB][ on {samples} of the {all_samples} samples]"
    "[, {measured_ms:number} ms measured|, {estimate_ms:estimate} ms estimated]."
    "[ {score}][{out_of_time?} The time ran out before its answer was checked."
    "|{unjudged?} No answer was compared.][ {changes}]"
    "[ Give that in place of your own {replaces:list}.]"
    "[{alone?} Leave the other models out of that run.]"
)
_FOR_THE_AUTHOR = (
    "[ The rest is for you or the model's author, and was not tried: {causes}"
    "| The model's author must write that part in another way.]"
)

WORDS = {
    "tried.cured": ("", f"{_OUTCOME}[ To stay in {{scheme}}, which was not tried: {{causes}}]"),
    "tried.partly": (
        "",
        f"{_OUTCOME}[ That is not enough. {{details}}][ Not tried: {{causes}}]",
    ),
    "tried.in_vain": (
        "",
        "Nothing that npubench can change cures it[ ({count:#change} tried)]."
        "[ The nearest attempt in tables/advice.csv leaves this: {details}]"
        f"{_FOR_THE_AUTHOR}",
    ),
    "tried.out_of_time": (
        "",
        "No cure was found in {seconds:.0f} s, and --advice-seconds gives more time."
        "[ Not tried: {causes}]",
    ),
    "tried.not": (
        "",
        "[{can_be_tried?}{causes} This was not tried: `advice: true` in the study tries it."
        "|{causes} This was not tried.]",
    ),
}
