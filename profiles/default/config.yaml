# Snakemake reads this by itself. It makes the bare command quick, and right after a kill.
cores: 1
# Native code runs in workers of its own. Without this, each job would start Snakemake again first.
force-use-threads: true
scheduler: greedy
scheduler-subsample: 64
rerun-incomplete: true
# The run holds a lock of the operating system's, which a killed process can't leave behind.
nolock: true
# Leaves out the banner with the user's and the machine's names.
quiet: [host]
