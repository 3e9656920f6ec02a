from snakemake.utils import min_version

from npubench.study import store
from npubench.study.run import start

min_version("9.27")

# Reads config.yaml, or the file given with --configfile, and refuses any mistake before any work.
RUN = start(workflow, config)


wildcard_constraints:
    key="[0-9a-f]{16}",


rule all:
    input:
        RUN.targets,


include: "workflow/rules/plan.smk"
include: "workflow/rules/build.smk"
include: "workflow/rules/check.smk"
include: "workflow/rules/time.smk"
include: "workflow/rules/publish.smk"


onsuccess:
    RUN.close()
