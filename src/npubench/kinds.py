"""The kinds of workload. The rest of npubench asks a workload's kind, and never tests which it is.

Every process imports this table, so it names its functions and imports none of them. A timing
worker thus loads no graph code, and planning loads no runtime.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from npubench.config import scenarios
from npubench.function import Function


@dataclass(frozen=True, kw_only=True)
class Kind:
    """The planning functions run outside workers, so their modules import no runtime."""

    noun: str
    # The keys under which a sweep names such workloads, and the field that only their specs set.
    # Keep that field in `WorkloadSpec.outline`, which is all that a check or a round gets.
    sweep_keys: tuple[str, ...]
    spec_field: str = ""
    # The keys that such a sweep may not have, each with what to tell the user.
    refused_keys: Mapping[str, str]
    scenarios: tuple[str, ...]
    default_scenarios: tuple[str, ...]
    # How many test samples a check takes, unless the study says. None is all.
    default_samples: int | None = None
    # The parameters that a label shows even if the study doesn't vary them.
    shown_params: tuple[str, ...] = ()
    # If not, a cell has one time. The report has other sections for rates than for times.
    has_token_rates: bool = False
    # Whether remedies are tried on its faulty cells. Not where one check takes minutes.
    tries_advice: bool = True
    # From its sweeps, the study's `Files`, its functions' file names and whether a device reads
    # TFLite: each workload with its digest, after its sweep.
    expand: Function
    # From a spec: the work and bytes for `npubench plan`; with the plan's files, a bound on a job's
    # memory; and the time of an emulated check.
    size: Function
    memory_bytes: Function
    emulated_s: Callable[..., float] = lambda _: 0
    # From a spec, a scheme and a backend: whether `build` writes a fused form, with its own key.
    can_be_fused: Callable[..., bool] = lambda *_: False
    # The scheme as `build` applies it.
    adapt_scheme: Callable[..., Any] = lambda scheme: scheme
    # In workers. From a `PrepareJob` and a `BuildJob`: ever fuller `Workload` and `Model` records.
    prepare: Function
    build: Function
    # From a `CheckJob`: a `Driver`, which runs the samples and compares the answers.
    driver: Function
    # From a `RoundJob`: a function that loads the model, in `load_ms`. It imports no graph code.
    loader: Function


SINGLE_RUN = Kind(
    noun="fixed-input model",
    sweep_keys=("workload", "model"),
    refused_keys={"predict_only": "is for language models. For other models, use `compile_only`."},
    scenarios=tuple(name for name in scenarios.KINDS if name not in scenarios.PHASES),
    default_scenarios=(scenarios.BACK_TO_BACK,),
    expand=Function("npubench.planning.single_runs:expand"),
    size=Function("npubench.planning.single_runs:size"),
    memory_bytes=Function("npubench.planning.single_runs:memory_bytes"),
    prepare=Function("npubench.worker.prepare:prepare_workload"),
    build=Function("npubench.worker.build:build_model"),
    driver=Function("npubench.worker.task_run:driver_for"),
    loader=Function("npubench.worker.timing:single_run_loader"),
)
LANGUAGE_MODEL = Kind(
    noun="language model",
    sweep_keys=("llm",),
    spec_field="decoder",
    refused_keys={
        "split": "is not for language models. Give them `inputs` and `calibration`.",
        **dict.fromkeys(
            (
                *("shapes", "types", "outputs", "pin", "bound", "after", "reference", "rewrites"),
                *("processor", "task"),
            ),
            "is not for a language model. Remove it.",
        ),
    },
    scenarios=scenarios.PHASES,
    default_scenarios=scenarios.PHASES,
    default_samples=8,
    tries_advice=False,
    # Part of a model must never pass for the whole.
    shown_params=("layers",),
    has_token_rates=True,
    expand=Function("npubench.planning.decoders:expand"),
    size=Function("npubench.planning.decoders:size"),
    memory_bytes=Function("npubench.planning.decoders:memory_bytes"),
    emulated_s=Function("npubench.planning.decoders:emulated_s"),
    can_be_fused=Function("npubench.planning.decoders:can_be_fused"),
    adapt_scheme=Function("npubench.models.decoder.forms:adapted"),
    prepare=Function("npubench.worker.decoder.prepare:prepare_workload"),
    build=Function("npubench.worker.decoder.build:build_model"),
    driver=Function("npubench.worker.decoder.quality:DecoderDriver"),
    loader=Function("npubench.worker.decoder.timing:loader"),
)
KINDS = (SINGLE_RUN, LANGUAGE_MODEL)
