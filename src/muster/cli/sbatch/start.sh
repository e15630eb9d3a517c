#!/bin/sh
# Sets the variables that depend on the job's name and the pod's rank, and starts the node.
files=${0%/*}
. "$files/settings"

# A number that differs between jobs, and stays the same through restarts.
sum=$(echo "$MUSTER_SLURM_SEED $MUSTER_JOB" | cksum)
export SLURM_JOB_ID="$((${sum%% *} % 900000000 + 100000000))"
export SLURM_JOBID="$SLURM_JOB_ID" SLURM_SUBMIT_DIR="$PWD"
export SLURM_NODEID="$RANK" SLURMD_NODENAME="$MUSTER_JOB-worker-$RANK"

hosts=$MUSTER_JOB-worker-0 node=1
while [ "$node" -lt "$SLURM_JOB_NUM_NODES" ]; do
  hosts=$hosts,$MUSTER_JOB-worker-$node node=$((node + 1))
done
export MUSTER_SLURM_HOSTS="$hosts" SLURM_JOB_NODELIST="$hosts" SLURM_NODELIST="$hosts"

[ -z "$MUSTER_ARRAY_INDEX" ] || export SLURM_ARRAY_TASK_ID="$MUSTER_ARRAY_INDEX"
[ "$MUSTER_ATTEMPT" -le 1 ] || export SLURM_RESTART_COUNT="$((MUSTER_ATTEMPT - 1))"

# Slurm sets none of these, and srun would give the first node's to every task.
unset RANK NODE_RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE
unset PET_NODE_RANK PET_NNODES PET_NPROC_PER_NODE PET_MASTER_ADDR PET_MASTER_PORT PET_RDZV_ID

[ -z "$MUSTER_SLURM_CHDIR" ] || cd "$MUSTER_SLURM_CHDIR" || exit

for name in python3 python; do
  if "$name" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null; then
    export MUSTER_SLURM_PYTHON="$(command -v "$name")" PATH="$files/bin:$PATH"
    export MUSTER_SLURM_BASH_ENV="$BASH_ENV" BASH_ENV="$files/bash_env.sh"
    exec "$name" -I -S "$files/lib" node "$@"
  fi
done
if [ -n "$MUSTER_SLURM_HAS_STEPS" ]; then
  echo "muster: srun and scontrol need Python 3.8 or later; use an image that has it" >&2
  exit 1
fi
exec "$files/job" "$@"
