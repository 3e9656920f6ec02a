rule plan:
    """Start on a new plan: the study's cells, and which of their records must be made."""
    input:
        begin_run,
    output:
        plan=update(PLAN),
        marker=PLANNED,
    log:
        f"{LOGS}/plan.log",
    localrule: True
    resources:
        slots=1,
    params:
        study=lambda wildcards, output: RUN.plan.name,
    message:
        "Plan the study {params.study}"
    run:
        RUN.start_plan(log)


rule prepare:
    """Write a workload: its float model, its inputs and its right answers."""
    input:
        plan=PLAN,
    output:
        record=WORKLOAD,
    log:
        "results/store/logs/prepare-{key}.log",
    resources:
        mem_mb=job_needs("mem_mb", WORKLOAD),
        slots=job_needs("slots", WORKLOAD),
    params:
        workload=label(WORKLOAD),
        command=python("scripts/step.py prepare {input.plan} {output.record}"),
    message:
        with_command("Prepare {params.workload}")
    run:
        RUN.python(params.command, log)


rule build:
    """Write a workload's model in one scheme."""
    input:
        plan=PLAN,
        workload=made_from(MODEL),
    output:
        record=MODEL,
    log:
        "results/store/logs/build-{key}.log",
    resources:
        mem_mb=job_needs("mem_mb", MODEL),
        slots=job_needs("slots", MODEL),
    params:
        model=label(MODEL),
        command=python("scripts/step.py build {input.plan} {output.record}"),
    message:
        with_command("Build {params.model}")
    run:
        RUN.python(params.command, log)
