"""From a workload's specification to its graph."""

import pkgutil

from npubench.models import formats, plugins
from npubench.models.workloads.builder import Builder
from npubench.models.workloads.catalog import WORKLOADS
from npubench.models.workloads.draft import Draft
from npubench.specs import WorkloadSpec


def load_draft(spec: WorkloadSpec) -> Draft:
    if spec.file is not None:
        return formats.of_file(spec.file).reader().draft(spec, spec.file)
    if spec.generator:
        return plugins.workload(spec.generator, spec.params)
    generator = WORKLOADS[spec.name]
    generate = pkgutil.resolve_name(f"npubench.models.workloads.{generator.function}")
    draft: Draft = generate(Builder(spec.name, spec.seed), **{**generator.defaults, **spec.params})
    return draft
