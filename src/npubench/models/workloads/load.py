"""From a workload's specification to its graph."""

import pkgutil

from npubench.models.tflite.files import is_tflite
from npubench.models.workloads import tflite_model, user_model
from npubench.models.workloads.builder import Builder
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.draft import Draft
from npubench.specs import WorkloadSpec


def load_draft(spec: WorkloadSpec) -> Draft:
    if spec.file is not None:
        file = spec.file
        return tflite_model.draft(file) if is_tflite(file) else user_model.draft(spec, file)
    generator = WORKLOADS[spec.name]
    generate = pkgutil.resolve_name(f"npubench.models.workloads.{generator.function}")
    draft: Draft = generate(Builder(spec.name, spec.seed), **{**generator.defaults, **spec.params})
    return draft
