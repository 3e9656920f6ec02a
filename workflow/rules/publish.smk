# Snakemake empties a directory output before its job, so removed cells leave nothing behind.


rule tabulate:
    """Write the summary, the tables, the profiles and the manifest."""
    input:
        timed=RUN.timed_file,
        records=RUN.records,
    output:
        summary=f"{RUN.folder}/summary.csv",
        manifest=f"{RUN.folder}/manifest.json",
        tables=directory(f"{RUN.folder}/tables"),
        profiles=directory(f"{RUN.folder}/profiles"),
    run:
        RUN.publish("tabulate")


rule plot:
    """Draw the figures."""
    input:
        timed=RUN.timed_file,
        records=RUN.records,
    output:
        figures=directory(f"{RUN.folder}/figures"),
    run:
        RUN.publish("plot")


rule report:
    """Write the report as HTML and Markdown, and the text that closes the run."""
    input:
        tables=rules.tabulate.output,
        figures=rules.plot.output.figures,
        records=RUN.records,
    output:
        html=f"{RUN.folder}/report.html",
        markdown=f"{RUN.folder}/report.md",
        closing=f"{RUN.folder}/summary.txt",
        operators=f"{RUN.folder}/operators.txt",
    run:
        RUN.publish("report")


rule require_no_failure:
    """With `strict: true`, fail the run if any cell failed."""
    input:
        manifest=rules.tabulate.output.manifest,
        report=rules.report.output,
    output:
        RUN.passed_file,
    run:
        RUN.require_no_failure()
