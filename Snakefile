from snakemake.utils import min_version

from npubench.store import store
from npubench.workflow.run import Captions, start

min_version("9.27")

# Reads config.yaml, or the file given with --configfile, and refuses any mistake before any work.
RUN = start(workflow, config)
OUTPUTS = "summary.csv manifest.json tables profiles figures report.html report.md".split()


report: "workflow/report/workflow.rst"


wildcard_constraints:
    key="[0-9a-f]{16}",


rule all:
    input:
        RUN.plan_file,
        RUN.timed_file,
        RUN.closed_file,
        expand("{folder}/{name}", folder=RUN.folder, name=OUTPUTS),


include: "workflow/rules/plan.smk"
include: "workflow/rules/build.smk"
include: "workflow/rules/check.smk"
include: "workflow/rules/time.smk"
include: "workflow/rules/publish.smk"


onstart:
    RUN.begin()


onsuccess:
    RUN.close()


onerror:
    RUN.stop()
