# Snakemake reads this by itself. It makes the bare command quick, and right after a kill.
cores: 1
# Each job starts its own child process; without this, Snakemake would start itself again first.
force-use-threads: true
scheduler: greedy
scheduler-subsample: 16
# A record's file name is a hash of all that can change it.
rerun-triggers: [mtime]
rerun-incomplete: true
# The run holds a lock of the operating system's, which a killed process can't leave behind.
nolock: true
# Leaves out the banner with the user's and the machine's names.
quiet: [host]
