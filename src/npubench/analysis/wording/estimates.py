"""The words for an estimate that is withheld, and for one that is not divided into parts."""

WORDS = {
    # These follow "No estimate: ".
    "work_on_cpu": "the compiler would leave out the work on the CPU",
    "work_on_other_cpu": "on the {chip} some work is left to the CPU",
    "no_work": "the compiler found no work to do",
    "no_estimate": (
        "the compiler gave no estimate[{windows?}. Its Linux build gives them, so try that]"
    ),
    "no_cost_model": "the compiler has no cost model for the {chip}",
    "uncosted_kernels": "the compiler has no cost for {count:,} of its kernels[, in {operators}]",
    "no_compile": "the model does not compile for the {chip}",
    "compile_crashed": "this machine could not compile for an estimate",
    "second_compile": "it takes a second compile, and the check ended before that was done",
    "precompiled": "the model is precompiled, and only a compile gives an estimate",
    "language_model": "a language model's rates are predicted from its architecture",
    "single_layer": "it is a single layer, and only whole networks were validated",
    "parts.no_estimate": "The graph is not divided: {causes}.",
    "parts.failed": "The graph could not be divided. The log says why.",
    "parts.out_of_time": (
        "The time for parts ran out. Raise parts.seconds (--parts-seconds) for finer ones."
    ),
    "parts.no_cut": (
        "No cut leaves halves that add up to the whole estimate, so the graph is not divided."
    ),
}
