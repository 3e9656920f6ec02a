rule plan:
    """Start on a new plan: the study's cells, and which of their records must be made."""
    output:
        plan=update(PLAN),
        marker=PLANNED,
    log:
        f"{LOGS}/plan.log",
    localrule: True
    resources:
        slots=1,
    params:
        study=lambda wildcards, output: RUN.name,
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
        mem_mb=job_mem_mb(WORKLOAD),
        slots=job_slots(WORKLOAD),
    params:
        workload=label(WORKLOAD),
        command=command_line("scripts/prepare.py"),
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
        mem_mb=job_mem_mb(MODEL),
        slots=job_slots(MODEL),
    params:
        model=label(MODEL),
        command=command_line("scripts/build.py"),
    message:
        with_command("Build {params.model}")
    run:
        RUN.python(params.command, log)
