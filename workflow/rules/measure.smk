rule check:
    """Look at a model on a device, untimed: placement, precision, accuracy and profile."""
    input:
        plan=PLAN,
        workload_and_model=made_from(CHECK),
    output:
        record=CHECK,
    log:
        "results/store/logs/check-{key}.log",
    priority: job_needs("priority", CHECK)
    threads: job_needs("threads", CHECK)
    resources:
        mem_mb=job_needs("mem_mb", CHECK),
        slots=job_needs("slots", CHECK),
    params:
        model_on_device=label(CHECK),
        command=python("scripts/step.py check {input.plan} {output.record}"),
    message:
        with_command("Check {params.model_on_device}")
    run:
        RUN.python(params.command, log)


rule time:
    """Time the rounds that the store lacks, into results/store/rounds/.

    It is one job, so that it can interleave the cells, and it has the machine to itself.
    """
    input:
        plan=PLAN,
        marker=PLANNED,
        records=untimed_records,
    output:
        touch(TIMED),
    log:
        f"{LOGS}/time.log",
    threads: lambda wildcards: RUN.slots.cores
    resources:
        slots=lambda wildcards: RUN.slots.total,
    params:
        rounds=lambda wildcards, output: sum(name.startswith("rounds") for name in RUN.plan.todo),
        command=python("scripts/step.py time {input.plan}"),
    message:
        with_command("Time the cells that have real hardware: {params.rounds} rounds to go")
    run:
        RUN.python(params.command, log)


rule advise:
    """Try remedies on the faulty cells, into results/store/advice/. Only with `advice: true`.

    It is one job, since each attempt decides which are tried next.
    """
    input:
        plan=PLAN,
        timed=TIMED,
    output:
        touch(ADVISED),
    log:
        f"{LOGS}/advise.log",
    threads: lambda wildcards: RUN.slots.cores
    resources:
        slots=lambda wildcards: RUN.slots.total,
    params:
        command=python("scripts/step.py advise {input.plan}"),
    message:
        with_command("Try advice on the cells that fail, fall back or are wrong")
    run:
        RUN.python(params.command, log)
