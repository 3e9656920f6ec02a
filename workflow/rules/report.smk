# `update` keeps Snakemake from deleting an output before its job. The steps replace only the files
# that they wrote themselves, so a user's notes and edits are not lost. Since a user's file may thus
# stand where an output belongs, only each rule's marker shows that the rule has run.


rule index:
    """Copy the study's cells and records into its own folder. All that follows reads only that."""
    input:
        plan=ancient(PLAN),
        measured=ADVISED if RUN.plan.settings.advice else TIMED,
    output:
        records=RECORDS,
    log:
        f"{LOGS}/index.log",
    localrule: True
    resources:
        slots=1,
    params:
        command=python("scripts/step.py index {input.plan}"),
    message:
        with_command("Gather the records in {output.records}")
    run:
        RUN.python(params.command, log)


rule tabulate:
    """Write the summary, the tables, the profiles and the manifest."""
    input:
        plan=ancient(PLAN),
        records=RECORDS,
    output:
        summary=report(update(f"{FOLDER}/summary.csv"), category="Tables"),
        manifest=update(f"{FOLDER}/manifest.json"),
        reproduce=update(f"{FOLDER}/reproduce.yaml"),
        tables=report(
            update(directory(f"{FOLDER}/tables")), patterns=["{name}.csv"], category="Tables"
        ),
        profiles=update(directory(f"{FOLDER}/profiles")),
        marker=touch(RUN.marker("done-tabulate")),
    log:
        f"{LOGS}/tabulate.log",
    localrule: True
    resources:
        slots=1,
    params:
        command=python("scripts/step.py tabulate {input.plan}"),
    message:
        with_command("Write {output.summary} and {output.tables}")
    run:
        RUN.python(params.command, log)


rule plot:
    """Draw the figures."""
    input:
        plan=ancient(PLAN),
        records=RECORDS,
    output:
        figures=report(
            update(directory(f"{FOLDER}/figures")),
            patterns=[f"{{name}}.{RUN.plan.settings.report.formats[0]}"],
            caption="../report/figure.rst",
            category="Figures",
        ),
        marker=touch(RUN.marker("done-plot")),
    log:
        f"{LOGS}/plot.log",
    localrule: True
    resources:
        slots=1,
    params:
        command=python("scripts/step.py plot {input.plan}"),
        captions=lambda wildcards, output: Captions(output.figures),
    message:
        with_command("Draw {output.figures}")
    run:
        RUN.python(params.command, log)


rule report:
    """Write the report as HTML and Markdown, the gallery, and the texts that end a run."""
    input:
        plan=ancient(PLAN),
        records=RECORDS,
        tables=rules.tabulate.output,
        figures=rules.plot.output,
    output:
        html=report(update(f"{FOLDER}/report.html"), category="Report"),
        markdown=update(f"{FOLDER}/report.md"),
        gallery=update(f"{FOLDER}/gallery.html"),
        summary=update(f"{FOLDER}/summary.txt"),
        operators=update(f"{FOLDER}/operators.txt"),
        marker=touch(RUN.marker("done-report")),
    log:
        f"{LOGS}/report.log",
    localrule: True
    resources:
        slots=1,
    params:
        command=python("scripts/step.py report {input.plan}"),
    message:
        with_command("Write {output.html}")
    run:
        RUN.python(params.command, log)


rule close:
    """Mark the outputs as complete, for the Snakefile's `onsuccess` to print the results."""
    input:
        report=rules.report.output,
    output:
        touch(CLOSED),
    localrule: True
    message:
        "Mark the outputs as complete"
