# snakemake --profile profiles/slurm
# It adds to profiles/default. Give a partition with --default-resources slurm_partition=NAME.
executor: slurm
jobs: 20
latency-wait: 60
default-resources:
  mem_mb: 4000
  runtime: 10

# A job waits in the queue for longer than a build takes, so many go in one.
groups:
  prepare: build
  build: build
  check: check
group-components:
  build: 20
  check: 20

# All rounds are one job, so that they meet the same node, with nothing else on it.
set-resources:
  time:
    slurm_extra: "'--exclusive'"
    runtime: 480
    # Below 0 asks for no number, so that the step gets all of the node's cores and not just one.
    # Snakemake takes a negative number only from an expression.
    cpus_per_task: "0 - 1"
