from snakemake.utils import min_version

min_version("9.27")


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"


rule all:
    input:
        markers=[CLOSED, PLANNED, TIMED],
        records=RECORDS,
        outputs=[f"{FOLDER}/{name}" for name in OUTPUTS],


include: "workflow/rules/models.smk"
include: "workflow/rules/measure.smk"
include: "workflow/rules/report.smk"


onstart:
    RUN.stop_on_signals()


onsuccess:
    RUN.finish()


onerror:
    RUN.explain_stop()
