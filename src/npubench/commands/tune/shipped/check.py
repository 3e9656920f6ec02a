"""What `python run.py` does: compare the model's answer with the right one, and time it."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
Array = np.typing.NDArray[Any]
WARM_UP_S, TIMED_S, LEAST_RUNS = 0.25, 1.0, 5
# An answer is wrong if its SNR is below this, and its largest error is over twice that in `tune`.
GOOD_SNR_DB = 20.0


def check(model: Any, port_names: Sequence[str]) -> tuple[list[Array], list[Array]]:
    """Returns the arrays of inputs.npz, and what the session gives for them."""
    with np.load(HERE / "inputs.npz") as stored:
        feed = dict(zip(port_names, stored.values(), strict=True))
    with np.load(HERE / "sample.npz") as stored:
        sample = dict(stored)
    inputs = {name: sample[f"input_{i}"] for i, name in enumerate(sample["input_names"].tolist())}

    print("Loaded:", model.file.name)
    start_s = time.perf_counter()
    outputs = model.run(feed)
    first_ms = 1000 * (time.perf_counter() - start_s)
    print("Outputs:", [(output.dtype.name, output.shape) for output in outputs])
    # One run of an emulator can take a minute, so the same one is not repeated.
    same = all(np.array_equal(feed[name], array) for name, array in model.encode(inputs).items())
    is_right = compare(model.decode(outputs) if same else model(inputs), sample)

    if model.emulation:
        print(f"One run (on an emulator, no measure of speed): {first_ms:.4g} ms")
    else:
        binding = model.session.io_binding()
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        for port in model.session.get_outputs():
            binding.bind_output(port.name)
        report("Median", "the session alone", lambda: model.session.run_with_iobinding(binding))
        report("Whole call", "the session with its conversions", lambda: model(inputs))
    if not is_right:
        sys.exit("The answer is wrong here, although it was right in `tune`.")
    return list(feed.values()), outputs


def compare(answer: Mapping[str, Array], sample: Mapping[str, Array]) -> bool:
    """Print each output's error, without its padded positions. Returns whether all are right."""
    is_right = True
    for index, (name, array) in enumerate(answer.items()):
        if (whole := sample.get(f"expected_{index}")) is None:
            print(f"Not compared: {name!a}")
        elif array.shape != whole.shape:
            print(f"The shape of {name!a} is {array.shape}, and should be {whole.shape}.")
            is_right = False
        else:
            counts = np.broadcast_to(sample[f"compared_{index}"], whole.shape)
            expected = whole[counts].astype(np.float64)
            error = np.abs(array[counts] - expected)
            snr = snr_db(expected, error)
            print(f"SNR of {name!a}: {snr:.1f} dB")
            is_right &= snr >= GOOD_SNR_DB or bool(error.max() <= 2 * sample["tuned_max_error"])
    return is_right


def snr_db(expected: Array, error: Array) -> float:
    """The signal is the variation around the mean, so that a constant answer scores 0 dB."""
    if not error.any():
        return math.inf
    with np.errstate(all="ignore"):
        signal = expected.var() or np.mean(expected**2)
        return float(10 * np.log10(signal / np.mean(error**2)))


def report(label: str, what: str, call: Callable[[], object]) -> None:
    times_ms(call, WARM_UP_S, 2)
    times = times_ms(call, TIMED_S, LEAST_RUNS)
    low, *_, high = statistics.quantiles(times, n=10, method="inclusive")
    print(f"{label}: {statistics.median(times):.4g} ms")
    print(f"  {len(times):,} runs of {what}; 80% took {low:.4g} to {high:.4g} ms")


def times_ms(call: Callable[[], object], seconds: float, least_runs: int) -> list[float]:
    times: list[float] = []
    end_s = time.perf_counter() + seconds
    while (start_s := time.perf_counter()) < end_s or len(times) < least_runs:
        call()
        times.append(1000 * (time.perf_counter() - start_s))
    return times
