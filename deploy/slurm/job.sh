#!/usr/bin/env bash
# A Slurm job that uses its node's daemon. Submit it with `sbatch job.sh`.
#SBATCH --job-name=vyre-example
#SBATCH --gres=vyre:1
#SBATCH --time=5
set -euo pipefail

# Without this, a daemon of the user's own on the node would come first.
export VYRE_SOCKET=${VYRE_SOCKET:-/run/vyre/vyre.sock}

vyre-client run softmax 'x=[1,2,3]' --times
vyre-client status
