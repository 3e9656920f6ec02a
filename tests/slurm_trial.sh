#!/usr/bin/env bash
# Run the quick study through the shipped profile on a real one-node Slurm, and check its jobs.
#
# Needs root, Debian's slurmctld, slurmd, slurm-client, munge and iproute2, and the extra `slurm`
# in the Python on the PATH. The daemons listen on every interface, so all of it runs in namespaces
# of its own, with only loopback. They end with this script.
set -euo pipefail
if [ "${1:-}" != inside ]; then
  exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc bash "$0" inside
fi
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{etc,state,spool,study} /etc/slurm /run/munge

hostname node
ip link set lo up
# The resolver ignores an interface that has only 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
printf '127.0.0.1 localhost node\n' > "$work/hosts"
mount --bind "$work/hosts" /etc/hosts
# The plugin drops SLURM_CONF from its jobs' environment.
mount --bind "$work/etc" /etc/slurm
mount -t tmpfs none /run/munge

cat > /etc/slurm/slurm.conf <<CONF
ClusterName=trial
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
SlurmctldLogFile=$work/slurmctld.log
SlurmdLogFile=$work/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
MinJobAge=43200
$(slurmd -C | grep ^NodeName) NodeAddr=127.0.0.1
PartitionName=all Nodes=node Default=YES State=UP
CONF
mungekey --create --keyfile "$work/munge.key"
munged --force --key-file "$work/munge.key" --log-file "$work/munge.log" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed"
slurmctld
slurmd
timeout 60 sh -c 'until sinfo --noheader --format %T | grep -qx idle; do sleep 1; done'

cd "$work/study"
quick=(snakemake -s "$checkout/Snakefile" --configfile "$checkout/workflow/studies/quick.yaml")
# First as a user would try it on the login node. The cluster must not take these times for its own.
"${quick[@]}" --until time
find results/store/rounds -type f > login_rounds.txt
"${quick[@]}" --profile "$checkout/profiles/slurm" --slurm-no-account --slurm-status-command squeue \
  --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2

scontrol --oneliner show jobs > jobs.txt
python - <<'CHECK'
import json
import zipfile
from pathlib import Path

import pandas as pd
import psutil

jobs = Path("jobs.txt").read_text().splitlines()
records = [json.loads(p.read_bytes()) for k in ("checks", "rounds") for p in Path("results/store", k).iterdir()]
summary = pd.read_csv("results/quick/summary.csv")
print(f"{len(jobs)} Slurm jobs made {len(records)} checks and rounds for {len(summary)} cells")
assert all("JobState=COMPLETED" in job for job in jobs)
assert 2 <= len(jobs) <= 6, "small jobs were not grouped"
assert ["OverSubscribe=NO" in job for job in jobs].count(True) == 1, "timing had no node to itself"
assert {record["machine"]["host"] for record in records} == {"node"}
login = {path.removeprefix("results/store/") for path in Path("login_rounds.txt").read_text().split()}
used = zipfile.ZipFile("results/quick/.run/records.zip").namelist()
assert login and login.isdisjoint(used), "the login node's times were kept"
assert set(summary["status"]) == {"ok"}
threads = summary.query("mode == 'all'")["threads"]
assert set(threads) == {psutil.cpu_count(logical=False)}, f"mode all had {set(threads)} threads"
CHECK
