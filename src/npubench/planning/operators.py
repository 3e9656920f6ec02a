"""The workload `operator`: from the parameters `op` and `case` to the cases that a sweep means."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import astuple

from npubench.errors import InputError, choose
from npubench.finding import Finding
from npubench.models.workloads.catalog import OPERATOR
from npubench.models.workloads.operators.table import NO_TENSORS, PLAIN, listed, operator_of
from npubench.planning.sweeps import Expanded
from npubench.specs import Value, WorkloadSpec
from npubench.store import keys
from npubench.store.records import Failure

# As `op`: every operator, or those that count and can be quantized. As `case`: each one's own.
ALL, FLOAT = "all", "float"
# Raise it when a case of the same definition gets another graph or other samples.
_REVISION = 1


class Operators:
    parameters = ("op", "case")

    def parse(self, name: str, text: str) -> Value:
        if name == "case":
            return ALL if text.lower() == ALL else text.strip()
        try:
            return choose("operator", text, [ALL, FLOAT, *_names()])
        except InputError as error:
            # The choices would fill the screen.
            nearest = str(error).partition(" Choose from")[0]
            raise InputError(f"{nearest} docs/operators.md lists them.") from error

    def workloads(self, given: Mapping[str, Value]) -> Iterator[Expanded]:
        if "op" not in given:
            raise InputError("name the operator: give `op` under `params`, or --dim op=Softmax.")
        op, case = str(given["op"]), str(given.get("case", PLAIN))
        operators = list(map(operator_of, _names() if op in (ALL, FLOAT) else [op]))
        if op == FLOAT:
            operators = [own for own in operators if own.floats and not own.out_of_scope]
        for operator in operators:
            refusal = None
            if operator.out_of_scope == NO_TENSORS:
                reason = f"{operator.name} takes or gives no tensors of numbers."
                refusal = Failure("unsupported", reason, finding=Finding(NO_TENSORS))
            for name in operator.case_names if case == ALL else [case]:
                params: dict[str, Value] = {"op": operator.name, "case": name}
                source = keys.fingerprint(_REVISION, astuple(operator.case(name)))
                digest = keys.graph_digest(source, params)
                spec = WorkloadSpec(name=OPERATOR, params=params, digest=digest)
                yield Expanded(spec, refusal)


@functools.cache
def _names() -> list[str]:
    """The standard's own first. onnx names them, so that a newer one brings its new operators."""
    # Imported here, so that other studies don't wait for onnx to load.
    import onnx.defs

    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    others = (name for name, operator in listed().items() if not operator.standard)
    return [*sorted(standard, key=str.lower), *sorted(others, key=str.lower)]
