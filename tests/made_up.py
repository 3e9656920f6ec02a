"""Records such as a Snapdragon would leave, for the code that only a chip's results reach."""

from dataclasses import replace

from npubench.analysis import fit
from npubench.backends.qnn import PREDICTOR
from npubench.config.schema import Config
from npubench.specs import Cell, Device, Target, Traits, WorkloadSpec
from npubench.store.records import (
    Accuracy,
    Check,
    Model,
    Operator,
    OperatorCost,
    OutputError,
    PredictorInputs,
    Profile,
    Round,
    Workload,
)
from npubench.store.results import Result, Study

CPU = Device(
    name="cpu", target=Target(backend="cpu", silicon=True), traits=Traits(packages=("onnxruntime",))
)
NPU = Device(
    name="npu",
    target=Target(backend="qnn", chip="x_elite", silicon=True),
    accelerator="NPU",
    peak_gops={"int8": 45_000},
    traits=Traits(
        packages=("onnxruntime", "onnxruntime-qnn"),
        stand_in="Qualcomm's compiler and emulator",
        tile=32,
    ),
)
EMULATOR = replace(NPU, target=replace(NPU.target, silicon=False))


def accuracy_of(snr_db):
    outputs = (OutputError(name="y", snr_db=snr_db),)
    return Accuracy(mae=0.006, max_error=0.03, snr_db=snr_db, outputs=outputs)


def result(device, ms, *, mode="burst", scheme="u8_io", k=256, name="matmul", **check):
    costs = (
        OperatorCost(name=name, op_type="MatMul", kind="compute", cost=600),
        OperatorCost(name="Output", op_type="Output", kind="io", cost=400),
    )
    good = Check(
        evidence="measured",
        operators=(Operator(name=name, op_type="MatMul", on_cpu=not device.accelerator),),
        precision="int8",
        accuracy=accuracy_of(25.0),
        profile=Profile(evidence="measured", unit="cycles", operators=costs),
    )
    spec = WorkloadSpec(name=name, params={"k": k})
    return Result(
        cell=Cell(workload=spec, scheme=scheme, device=device, mode=mode),
        workload=Workload(macs=6 * 1500 * 1500 * k, samples=1, inputs_from="seed 1"),
        model=Model(converted=True, scheme_snr_db=31.0),
        check=replace(good, **check),
        rounds=tuple(
            Round(warmup_ns=(10**10,), samples_ns=(int(ms * drift * 1e6),) * 3, batch=str(drift))
            for drift in (0.98, 0.99, 1.0, 1.01, 1.02)
        ),
    )


def basis(**changes):
    """The compile of an ordinary network, with an estimate of 2 ms."""
    network = {"ms": 2.0, "macs": 4_000_000_000, "io_bytes": 150_000, "depth": 50}
    return PredictorInputs(
        **{"chip": "sa8255", "compiler": fit.shipped(PREDICTOR).compiler} | network | changes
    )


def study(*results, kind="comparison", **report):
    asked = Config(kind=kind, sweeps=[{"workload": "matmul"}], report={"formats": "png"} | report)
    config = asked.model_dump(exclude_none=True)
    return Study(
        name="made-up", config=config, machine={}, versions={}, results=results, baseline=["cpu"]
    )


def compiled(device, **check):
    """A cell that was compiled, but neither run nor timed."""
    unrun = {"evidence": "compiled", "accuracy": None, "profile": None}
    made = result(device, 1, mode=None, **unrun | check)
    return replace(made, rounds=(), cell=replace(made.cell, scenario=None))


def with_spec(made, **changes):
    return replace(made, cell=replace(made.cell, workload=replace(made.cell.workload, **changes)))
