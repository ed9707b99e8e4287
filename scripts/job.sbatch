#!/usr/bin/env bash
# A Slurm job with one parweave node on each host, and an image on each of the node's cores.
#
#   sbatch scripts/job.sbatch PROGRAM [ARG...]
#
# Slurm's "nodes" are parweave's hosts, and its "tasks" are parweave's nodes.
#SBATCH --job-name=parweave
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=00:10:00
set -euo pipefail

# Give the allocation back if the job hangs. Raise this if a node may compute for longer.
export PARWEAVE_STALL_TIMEOUT=${PARWEAVE_STALL_TIMEOUT:-5m}

# If the site's default does not suit your MPI, add --mpi=pmix (Open MPI) or --mpi=pmi2 (MPICH).
exec srun --cpu-bind=none --kill-on-bad-exit=1 "${@:?usage: sbatch job.sbatch PROGRAM [ARG...]}"
