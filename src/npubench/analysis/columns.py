"""Every published column: its name, type, unit, title, format and meaning.

Planning reads this too, so it must not import pandas.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from npubench.analysis import words
from npubench.analysis.llm.columns import BANDS, RATES
from npubench.config.scenarios import BACK_TO_BACK
from npubench.store.labels import place_label


@dataclass(frozen=True)
class Quantity:
    """A column's pandas type, its unit in a CSV file, and how a table shows one value."""

    dtype: str
    unit: str = ""
    format: Callable[[Any], str] = words.number
    # The unit on a figure's axis, if that is another, and how many of `unit` make one.
    axis_unit: tuple[str, float] | None = None


TEXT = Quantity("object", format=words.text)
FLAG = Quantity("object", format=lambda value: "yes" if value else "no")
COUNT = Quantity("Int64", format=words.text)
BYTES = Quantity("Int64", "bytes", lambda size: words.number(size / 1e6), ("MB", 1e6))
REAL = Quantity("float64")
MS = Quantity("float64", "ms")
ESTIMATE = Quantity("float64", "ms", words.estimate)
PREDICTION = Quantity("float64", "ms", words.predicted)
QUOTED_MS = Quantity("float64", "ms", lambda ms: "" if words.missing(ms) else f"{ms:.6g}")
GOPS = Quantity("float64", "GOPS")
PERCENT = Quantity("float64", "%", lambda share: words.number(share, 2))
SHARE = Quantity("float64", "%", words.decibels)
DECIBELS = Quantity("float64", "dB", words.decibels)
NEAR_ONE = Quantity("float64", format=words.fraction)
SCORE = Quantity("float64", format=words.score)
JOULES = Quantity("float64", "J")
WATTS = Quantity("float64", "W")
NATS = Quantity("float64", "nats", lambda nats: words.number(nats, 2))
TOKENS_PER_S = Quantity("float64", "tokens/s")


@dataclass(frozen=True)
class Column:
    name: str
    quantity: Quantity
    # Empty for a column that only the CSV files have.
    title: str
    meaning: str
    # For text that depends on more of the row than this column.
    row_format: Callable[[Any], str] | None = None
    # True for a number that is not this study's measurement even in the row of a real chip.
    planned: bool = False
    # What a figure calls it, without the unit. By default its title.
    noun: str = ""

    @property
    def numeric(self) -> bool:
        return self.quantity.dtype != "object"

    @property
    def subject(self) -> str:
        return self.noun or self.title or self.name.replace("_", " ").capitalize()

    @property
    def axis(self) -> tuple[str, float]:
        """An axis label, and what to divide the values by."""
        unit, size = self.quantity.axis_unit or (self.quantity.unit, 1)
        return f"{self.subject}, {unit}" if unit else self.subject, size

    def cell(self, row: Any) -> str:
        if self.row_format:
            return self.row_format(row)
        return self.quantity.format(getattr(row, self.name))


def _scenario(row: Any) -> str:
    return words.text(row.scenario).removeprefix(BACK_TO_BACK)


def _score_interval(row: Any) -> str:
    ends = map(SCORE.format, (row.score_lo, row.score_hi))
    return "" if words.missing(row.score_lo) else " to ".join(ends)


def _band(row: Any) -> str:
    return words.band(row.predicted_lo_ms, row.predicted_hi_ms)


# In the order of summary.csv, after `workload` and the parameters. Add new ones at the end.
SUMMARY = (
    Column("scheme", TEXT, "Scheme", "The number formats that the workload was converted to"),
    Column("device", TEXT, "Device", "A backend with its settings"),
    Column("mode", TEXT, "Mode", "The device's performance mode"),
    Column("status", TEXT, "Status",
           "One word for whether it ran where it was asked to, and was right"),
    Column("reason", TEXT, "Remarks",
           "Why the status is not ok, the cure, and any remark, such as another precision"),
    Column("evidence", TEXT, "Evidence",
           "How the row is known: measured, emulated, compiled or imported"),
    Column("latency_ms", MS, "Measured ms", "The median time of a run, on real hardware only",
           words.latency, noun="Measured time"),
    Column("latency_lo_ms", MS, "95% interval",
           "The lower end of its 95% interval, which is taken across rounds",
           words.latency_interval, noun="Lower end of the time"),
    Column("latency_hi_ms", MS, "", "The upper end of the 95% interval",
           noun="Upper end of the time"),
    Column("min_ms", MS, "", "The fastest run", noun="Fastest run"),
    Column("max_ms", MS, "", "The slowest run", noun="Slowest run"),
    Column("mean_ms", MS, "", "The mean of the rounds' means", noun="Mean time"),
    Column("gops", GOPS, "GOPS", "Billions of operations per second", words.rate,
           noun="Measured throughput"),
    Column("peak_pct", PERCENT, "% of peak", "GOPS as a share of the advertised peak",
           noun="Share of the advertised peak"),
    Column("ceiling_pct", PERCENT, "% of ceiling",
           "GOPS as a share of the device's measured ceiling", noun="Share of the ceiling"),
    Column("load_ms", MS, "",
           "The median time to load and compile the model. With a saved compile, only to load it",
           noun="Time to load"),
    Column("imported_ms", QUOTED_MS, "Their ms", "A time that someone else measured",
           noun="Time that others measured"),
    Column("imported_gops", GOPS, "Their GOPS", "The rate that their time gives",
           noun="Throughput that others measured"),
    Column("estimate_ms", ESTIMATE, "Estimated ms",
           "The compiler's estimate, which is not a measurement", planned=True,
           noun="Estimated time"),
    Column("estimate_for", TEXT, "For chip", "The chip that the estimate is for"),
    Column("estimate_lo_ms", ESTIMATE, "Lower", "The compiler's own lower bound on its estimate",
           planned=True, noun="Lower estimate"),
    Column("estimate_hi_ms", ESTIMATE, "Upper", "The compiler's own upper bound on its estimate",
           planned=True, noun="Upper estimate"),
    Column("device_ops", COUNT, "On the device", "Operators on the accelerator",
           noun="Operators on the device"),
    Column("cpu_ops", COUNT, "On the CPU", "Operators on the CPU", noun="Operators on the CPU"),
    Column("partitions", COUNT, "Partitions", "The accelerator's separate parts of the graph",
           noun="Partitions"),
    Column("precision", TEXT, "Computed in", "The type that the kernels used", noun="Precision"),
    Column("mae", REAL, "Mean error", "The mean absolute error against the float reference",
           noun="Mean absolute error"),
    Column("max_error", REAL, "Max error", "The largest absolute error",
           noun="Largest absolute error"),
    Column("snr_db", DECIBELS, "SNR dB",
           "The signal-to-error ratio against the float reference, for the worst output",
           noun="Signal-to-error ratio"),
    Column("scheme_snr_db", DECIBELS, "Scheme alone dB",
           "The SNR that the scheme would have with exact arithmetic",
           noun="SNR of the scheme alone"),
    Column("device_snr_db", DECIBELS, "Device alone dB", "SNR against the scheme's exact answer",
           noun="SNR of the device alone"),
    Column("error_origin", TEXT, "Error first grows at",
           "The first operator whose output is about as wrong as the model's"),
    Column("read_bytes", BYTES, "Read MB",
           "Read from main memory in a run, as the compiler plans it", planned=True,
           noun="Planned memory reads"),
    Column("write_bytes", BYTES, "Written MB",
           "Written to main memory in a run, as the compiler plans it", planned=True,
           noun="Planned memory writes"),
    Column("spill_bytes", BYTES, "", "The part of the writes that is spilled from on-chip memory",
           planned=True, noun="Planned spills"),
    Column("fill_bytes", BYTES, "", "The part of the reads that brings spilled data back",
           planned=True, noun="Planned refills"),
    Column("least_bytes", BYTES, "", "The size of the inputs, outputs and constants",
           noun="Inputs, outputs and weights"),
    Column("macs", COUNT, "", "Multiply-adds in a run", noun="Multiply-adds"),
    Column("demands", TEXT, "Asks the caller for",
           "What the set-up needs from the application beyond plain float buffers"),
    Column("backend", TEXT, "", "The runtime or compiler"),
    Column("chip", TEXT, "", "The chip that the device has or stands in for"),
    Column("options", TEXT, "", "The backend's options"),
    Column("threads", COUNT, "", "The runtime's threads"),
    Column("rounds", COUNT, "", "Fresh processes that timed it"),
    Column("samples", COUNT, "", "Timed runs that were kept", noun="Timed runs"),
    Column("label", TEXT, "Workload", "The workload, with the settings that the study varies"),
    Column("profile", TEXT, "", "The path of its profile, within the study's folder"),
    Column("scenario", TEXT, "Scenario", "How the model is called", _scenario),
    Column("p90_ms", MS, "90th pct.", "The time that 90% of runs stay within. It needs 100 samples",
           noun="90th percentile"),
    Column("p99_ms", MS, "99th pct.",
           "The time that 99% of runs stay within. It needs 1,000 samples", noun="99th percentile"),
    Column("runs_per_s", REAL, "Runs per s", "Runs finished per second, gaps included",
           noun="Runs per second"),
    Column("peak_memory_bytes", BYTES, "Peak MB", "The most memory that the process held",
           noun="Peak memory"),
    Column("warnings", TEXT, "", "The timing warnings"),
    Column("energy_j", JOULES, "J per run", "The energy of a run", noun="Energy per run"),
    Column("net_energy_j", JOULES, "Net of idle", "The energy of a run, less the idle power",
           noun="Net energy per run"),
    Column("power_w", WATTS, "Watts", "The power during the runs", noun="Power"),
    Column("idle_power_w", WATTS, "Idle watts", "The power before and after the runs",
           noun="Idle power"),
    Column("energy_rail", TEXT, "Rail", "The sensor that was read"),
    Column("energy_reason", TEXT, "Remarks", "Why the energy is unknown or rough"),
    Column("estimate_cycles", COUNT, "", "Vela's estimate in cycles", planned=True,
           noun="Estimated cycles"),
    Column("compiler_macs", COUNT, "", "Multiply-adds as Vela counts them", planned=True,
           noun="Compiler's multiply-adds"),
    Column("weights_bytes", BYTES, "", "The weights as Vela encodes them", planned=True,
           noun="Stored weights"),
    Column("fits", FLAG, "Fits", "Whether every memory that Vela plans for is large enough"),
    Column("machine", TEXT, "Processor", "The processor, and a hash that tells machines apart"),
    Column("compile_mode", TEXT, "", "The mode again, where each mode has its own check"),
    Column("cosine", NEAR_ONE, "Cosine",
           "The cosine with the reference, as a mean over the vectors along the last axis"),
    Column("least_cosine", NEAR_ONE, "Least cosine", "The cosine of the worst vector"),
    Column("top1_agreement", NEAR_ONE, "Top-1",
           "The share of vectors whose argmax is the reference's", noun="Top-1 agreement"),
    Column("top5_agreement", NEAR_ONE, "Top-5",
           "The share of vectors that have the reference's argmax among their top five",
           noun="Top-5 agreement"),
    Column("exact_agreement", NEAR_ONE, "Exact", "The share of equal integers and booleans",
           noun="Exact agreement"),
    Column("part_snr_db", DECIBELS, "Worst part dB",
           "The SNR of the worst part of an output that has a scale of its own",
           noun="SNR of the worst part"),
    Column("worst_part", TEXT, "Worst part",
           "Which output that part is in, and which of its values it has"),
    Column("score", SCORE, "Score", "The task's own measure, or the mean of the study's function"),
    Column("reference_score", SCORE, "Reference's score", "The same for the float model"),
    Column("cpu_macs_pct", PERCENT, "MACs on the CPU %",
           "The share of the multiply-adds that fell back to the CPU",
           noun="Multiply-adds on the CPU"),
    Column("predicted_ms", PREDICTION, "Predicted ms",
           "What a real chip is predicted to take, which is not a measurement",
           planned=True, noun="Predicted time"),
    Column("predicted_lo_ms", PREDICTION, "90% band", "The lower end of the prediction's 90% band",
           _band, planned=True, noun="Lower end of the prediction"),
    Column("predicted_hi_ms", PREDICTION, "", "The upper end of the 90% band", planned=True,
           noun="Upper end of the prediction"),
    Column("predicted_for", TEXT, "Predicted for", "The chip that the prediction is for"),
    Column("prediction_reason", TEXT, "Why no prediction", "Why there is no prediction"),
    Column("published_ms", QUOTED_MS, "Published ms",
           "What others measured on that chip for a network with the same MACs", planned=True,
           noun="Published time"),
    Column("published_for", TEXT, "For its network", "The name of that network"),
    Column("rewrites", TEXT, "Rewrites", "What was changed in the graph before the scheme"),
    Column("widened", TEXT, "", "The operators that `wider: auto` or `wider_share` gave more bits"),
    Column("kl_divergence", NATS, "KL divergence",
           "How far a language model's next-token probabilities are from the float model's"),
    Column("task", TEXT, "", "What raw inputs were scored on, such as classification"),
    Column("score_name", TEXT, "Measure", "What `score` is, such as accuracy or word error rate"),
    Column("score_lo", SCORE, "95% interval", "The lower end of the score's 95% interval",
           _score_interval, noun="Lower end of the score"),
    Column("score_hi", SCORE, "", "The upper end of that interval", noun="Upper end of the score"),
    Column("score_evidence", TEXT, "Answers from",
           "Whose answers were scored: the row's evidence, cpu for the CPU in the device's "
           "arithmetic, or both"),
    Column("score_samples", COUNT, "Samples", "The raw samples that were scored"),
    Column("device_samples", COUNT, "On the device",
           "Those of them that the device or its emulator ran. The columns of error are of these, "
           "or of one sample on the CPU if there are none"),
    Column("answers", REAL, "", "The labels, entities, boxes, words or ranked pairs compared"),
    Column("same_answers", REAL, "",
           "Those that are the float model's. For embeddings, the sum of the cosines"),
    Column("near_ties", REAL, "", "Those that differ, but which the float model nearly gave too"),
    Column("agreement", NEAR_ONE, "Agreement",
           "What the task's gate goes by: the share that are the same or near ties"),
    Column("device_agreement", NEAR_ONE, "", "That share among the samples that the device ran"),
    Column("prediction_note", TEXT, "About the prediction",
           "What it rests on for mixed precision, and what it leaves out if operators fall back"),
    Column("role", TEXT, "", "In a search: `start` for the model as it was given, and `winner`"),
)  # fmt: skip
OTHERS = (
    Column("workload", TEXT, "", "The generator's or the file's name"),
    Column("step", TEXT, "Step", "A step of the ladder"),
    Column("baseline", TEXT, "", "The device that the others are compared with"),
    Column("baseline_scheme", TEXT, "", "The baseline's best scheme"),
    Column("baseline_mode", TEXT, "Against", "The baseline's best mode"),
    Column("baseline_ms", MS, "", "The baseline's best time"),
    Column("ratio", REAL, "Speed ratio", "The baseline's time over this one's", words.ratio),
    Column("ratio_lo", REAL, "95% interval",
           "The lower end of the ratio's 95% interval, which is taken across rounds",
           words.ratio_interval),
    Column("ratio_hi", REAL, "", "The upper end of the 95% interval"),
    Column("verdict", TEXT, "Verdict", "faster, slower, same or inconclusive"),
    Column("rounds_needed", COUNT, "", "About how many rounds would give a verdict"),
    Column("pairing", TEXT, "", "How closely the two were timed together"),
    Column("rank", COUNT, "", "The finding's place among those of its cell"),
    Column("kind", TEXT, "", "The kind of finding, warning or work"),
    Column("cost_pct", PERCENT, "Cost %", "What the finding costs"),
    Column("cost_of", TEXT, "Of", "What the cost is a share of"),
    Column("detail", TEXT, "Finding", "What was found"),
    Column("next_step", TEXT, "Next step", "What to change"),
    Column("change", TEXT, "Change", "What was tried, as JSON in the study's keys"),
    Column("cures", FLAG, "Cures it", "Whether it left no failure, fallback or wrong answer"),
    Column("remedies", TEXT, "", "Changes to the study that may help, as JSON in the study's keys"),
    Column("text", TEXT, "Warning", "Why the times may mislead"),
    Column("name", TEXT, "Name", "The operator's name in the graph"),
    Column("op_type", TEXT, "Operator", "The operator's type"),
    Column("shapes", TEXT, "Shapes", "The shapes of its tensors"),
    Column("ran_on", TEXT, "Placed on", "The CPU or the accelerator"),
    Column("count", COUNT, "Count", "The operators that were added up"),
    Column("time_ms", MS, "Measured ms", "A measured time"),
    Column("cycles", REAL, "Cycles", "Measured cycles"),
    Column("share_pct", SHARE, "Share %", "The share of the profile"),
    Column("output", TEXT, "Output", "One of the model's outputs"),
    Column("root", TEXT, "Caused by", "The operator that is to blame"),
    Column("macs_pct", PERCENT, "MACs %", "The share of the model's multiply-adds"),
    Column("area", TEXT, "Memory", "One of the system's memories"),
    Column("used_bytes", BYTES, "Used MB", "What the compiler puts there"),
    Column("capacity_bytes", BYTES, "Capacity MB", "The size of the memory"),
    Column("gb_per_s", REAL, "GB/s", "The bandwidth of the memory"),
    Column("round", COUNT, "Round", "The round's number, from 1"),
    Column("runs", COUNT, "Runs", "Timed runs, kept or not"),
    Column("yardstick_ms", MS, "", "The time of a fixed calculation, to track the machine"),
    Column("busy_cores", REAL, "", "Cores that other processes used meanwhile"),
    Column("batch_id", TEXT, "", "Shared by rounds that were timed one after another"),
    Column("heat", TEXT, "", "Shared by rounds whose time slices alternated"),
    Column("phase", TEXT, "Phase", "Warm-up or timed"),
    Column("turn", COUNT, "", "The time slice's number, from 1"),
    Column("turn_end_s", Quantity("float64", "s"), "", "The sampling time at the slice's end"),
    Column("inputs", TEXT, "Inputs", "Where the test inputs came from"),
    Column("calibration", TEXT, "Calibration", "Where the calibration inputs came from"),
    Column("reference", TEXT, "Reference", "What computed the right answers"),
    Column("revision", TEXT, "Revision", "The model's revision on the hub"),
    Column("samples_compared", COUNT, "Samples compared", "Inputs whose answers were compared"),
    Column("meaning", TEXT, "Meaning", "What the scheme does"),
    Column("host", TEXT, "Host", "The machine's name"),
    Column("cores", TEXT, "Cores", "The processor's cores"),
    Column("memory_gib", TEXT, "Memory GiB", "The machine's memory"),
    Column("system", TEXT, "System", "The operating system"),
    Column("predicted_peak_pct", PERCENT, "Predicted % of peak",
           "The share of the advertised peak that the predicted time would give"),
    Column("part", COUNT, "Part", "The part's place in the graph, from 1"),
    Column("first_op", TEXT, "From", "The part's first operator"),
    Column("last_op", TEXT, "To", "The part's last operator"),
    Column("op_types", TEXT, "Operators", "How many operators it has of the commonest types"),
    Column("estimate_pct", PERCENT, "Estimated share %", "The share of the whole estimate"),
    Column("npu_unit", TEXT, "Unit", "The NPU's `matrix` or `vector` units, or its `dma`"),
    Column("busy_ms", ESTIMATE, "Estimated busy ms",
           "How long the unit works, even beside others, by the compiler's schedule", planned=True),
    Column("matrix_ms", ESTIMATE, "Matrix units",
           "The part of the estimate in which the matrix units work", planned=True),
    Column("vector_ms", ESTIMATE, "Vector units",
           "The part in which the vector units work, and the matrix units wait", planned=True),
    Column("dma_ms", ESTIMATE, "DMA", "The part in which data is moved, and nothing computes",
           planned=True),
    Column("operator", TEXT, "Operator", "An operator's type, after any domain but ONNX's"),
    Column("case", TEXT, "Case", "The operator's types, attributes and values"),
    Column("cured_by", TEXT, "Cured by", "The rewrites that made it ok, as --rewrite takes them"),
    Column("standard", FLAG, "", "Whether the operator is ONNX's, and not ONNX Runtime's own"),
    Column("out_of_scope", TEXT, "Out of scope", "Why the shares of operators leave it out"),
    Column("status_8_bits", TEXT, "8 bits", "The status of its plain case with 8-bit activations"),
    Column("cured_by_8_bits", TEXT, "Cured in 8 bits by", "The rewrites that made that ok"),
    Column("precision_8_bits", TEXT, "8 bits ran in", "What the device then computed in"),
    Column("status_16_bits", TEXT, "16 bits", "The status with 16-bit activations"),
    Column("cured_by_16_bits", TEXT, "Cured in 16 bits by", "The rewrites that made that ok"),
    Column("precision_16_bits", TEXT, "16 bits ran in", "What the device then computed in"),
    Column("cases", COUNT, "Other cases", "The operator's cases beside the plain one"),
    Column("cases_ok", COUNT, "Ok", "Of those, the ones that are ok as they are"),
    Column("cases_cured", COUNT, "Cured", "Of those, the ones that are ok after a rewrite"),
    Column("faulty_cases", TEXT, "Cases that are not ok", "Each of the others, and why"),
    Column("spent_on", TEXT, "Spent on", "A part of a published time"),
    Column("release", TEXT, "Release", "The version of the device's packages"),
    Column("outcome", TEXT, "Against the release before",
           "faster, slower, refused, wrong or cured, against the release listed before"),
    Column("sizes", TEXT, "Sizes", "The workload's parameters, but for those that are 1"),
    Column("runs_on", TEXT, "Chip", "The chip, or else the device"),
    Column("recipe", TEXT, "Best set-up", "The scheme, and any rewrite, form, option and mode"),
    Column("checked_by", TEXT, "Evidence",
           "How the placement is known: the row's evidence, or assumed from another chip"),
)  # fmt: skip


def _rate_columns(prefix: str, opening: str) -> Iterator[Column]:
    """A language model's two rates and its time to the first token, each with its two ends."""
    titles = "prefill tokens/s", "decode tokens/s", "first token ms"
    meanings = (
        "the rate of reading a prompt",
        "the rate of generating",
        "the time to read the prompt",
    )
    is_predicted, planned = prefix == "predicted_", bool(prefix)
    reach = "90% band" if is_predicted else "95% interval"

    def text(names: list[str], part: int, row: Any) -> str:
        numbers = (getattr(row, name) for name in names)
        return (words.rough_with_band if is_predicted else words.uncertain)(*numbers)[part]

    for name, ends, title, meaning in zip(RATES, BANDS, titles, meanings, strict=True):
        value, low, high = names = [prefix + column for column in (name, *ends)]
        quantity = MS if name.endswith("_ms") else TOKENS_PER_S
        value_text, ends_text = partial(text, names, 0), partial(text, names, 1)
        yield Column(
            value, quantity, f"{opening} {title}", f"{opening}: {meaning}", value_text, planned
        )
        yield Column(low, quantity, reach, f"The lower end of that {reach}", ends_text, planned)
        yield Column(high, quantity, "", f"The upper end of that {reach}", planned=planned)


LLM = (
    *_rate_columns("", "Measured"),
    *_rate_columns("predicted_", "Predicted"),
    *_rate_columns("extrapolated_", "Extrapolated"),
    Column("imported_prefill_tokens_per_s", TOKENS_PER_S, "Their prefill tokens/s",
           "The published rate of reading a prompt"),
    Column("imported_decode_tokens_per_s", TOKENS_PER_S, "Their decode tokens/s",
           "The published rate of generating"),
    Column("model", TEXT, "Model", "A language model's name"),
    Column("context", COUNT, "Context", "The tokens that the cache holds"),
    Column("chunk", COUNT, "Chunk", "The tokens of a prompt that one run reads"),
    Column("prompt_tokens", COUNT, "Prompt", "The tokens of the prompt that is timed"),
    Column("prefill_ratio", REAL, "", "The baseline's prefill time over this one's"),
    Column("prefill_verdict", TEXT, "Prefill verdict",
           "The verdict on prefill, against the baseline's best"),
    Column("decode_ratio", REAL, "", "The baseline's decode time over this one's"),
    Column("decode_verdict", TEXT, "Decode verdict",
           "The verdict on decode, against the baseline's best"),
    Column("tokens_compared", COUNT, "", "The next tokens that the quality was judged on"),
    Column("parameters", COUNT, "", "The weights of the whole model"),
    Column("memory_bytes", BYTES, "Needs MB",
           "The memory for the weights, the cache and the embedding table", planned=True),
    Column("prefill_ceiling", TOKENS_PER_S, "", "The prefill rate that the arithmetic allows",
           planned=True),
    Column("decode_ceiling", TOKENS_PER_S, "", "The decode rate that the memory allows",
           planned=True),
    Column("ceiling_source", TEXT, "",
           "Whether those ceilings are advertised, or measured by the ceiling study"),
    Column("decode_gb_per_s", REAL, "", "The weights and cache that decoding reads each second"),
    Column("layers_built", COUNT, "", "The layers that were built and run"),
    Column("architecture", TEXT, "", "The sizes that several checkpoints share"),
    Column("runtime", TEXT, "Runtime", "The software that ran it"),
    Column("predicted_runtime", TEXT, "Predicted for",
           "The runtime that the predicted rates are for"),
    Column("unit", TEXT, "Unit", "The CPU, the GPU or the NPU"),
    Column("source", TEXT, "", "Who published it"),
    Column("late_top1_agreement", NEAR_ONE, "Top-1, late",
           "The top-1 agreement in the last chunks and steps of the context"),
    Column("perplexity", REAL, "Perplexity", "On the text that the quality was judged on"),
    Column("reference_perplexity", REAL, "In float", "The float model's, on the same tokens"),
    Column("wider_share", REAL, "Share in 8 bits",
           "The share of the layers' weights that were chosen to stay in 8 bits"),
    Column("question", TEXT, "Question", "What the model was asked, through its chat template"),
    Column("answer", TEXT, "Answer", "The start of its answer, with the likeliest token each time"),
)  # fmt: skip
COLUMNS = {column.name: column for column in (*SUMMARY, *OTHERS, *LLM)}
AFTER_PARAMETERS = tuple(column.name for column in SUMMARY)


def titled(name: str, title: str) -> Column:
    return replace(COLUMNS[name], title=title)


def _device_with(*names: str) -> Column:
    def cell(row: Any) -> str:
        return place_label(words.text(row.device), *(words.text(getattr(row, n)) for n in names))

    return replace(COLUMNS["device"], row_format=cell)


# The columns that name a cell in a table, and a check, which a device's modes may share.
CELL = ("label", "scheme", _device_with("mode", "scenario"))
CHECK_DEVICE = _device_with("compile_mode")
CHECK = ("label", "scheme", CHECK_DEVICE)
# The same in a frame or a CSV file.
CELL_KEY = ["label", "scheme", "device", "mode", "scenario"]
CHECK_KEY = ["label", "scheme", "device", "compile_mode"]
LATENCY = ("latency_ms", "latency_lo_ms", "latency_hi_ms")
PREDICTED = ("predicted_ms", "predicted_lo_ms", "predicted_hi_ms")


def parameter_column(name: str) -> str:
    """A model's dimension may have any name, even `mode`, so a name that is taken gets a prefix."""
    return f"param_{name}" if name in ("workload", *AFTER_PARAMETERS) else name
