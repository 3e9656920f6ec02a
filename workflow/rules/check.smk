rule check:
    """Look at a model on a device, untimed: placement, precision, accuracy and profile."""
    input:
        lambda wildcards: ancient(RUN.needs(wildcards.key, stages=2)),
    output:
        store.check_record("{key}").as_posix(),
    run:
        RUN.stages.check(wildcards.key)
