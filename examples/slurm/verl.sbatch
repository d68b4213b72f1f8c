#!/usr/bin/env bash
# Train Tool-N1 with verl on several nodes. From the tool-env folder, with your data in the project:
#
#   sbatch --nodes=4 --gpus-per-node=8 examples/slurm/verl.sbatch \
#     examples/tool_n1 /shared/tool_n1 Qwen/Qwen2.5-7B-Instruct [more verl options]
#
#SBATCH --job-name=tool-n1
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address_of() { getent ahostsv4 "$1" | awk 'NR == 1 { print $1 }'; }
head=$(address_of "${nodes[0]}")

# Ray has to listen on the cluster's network, so it gets a key made for this job.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

on() { srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" "${@:2}" & }
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT

wait_for() {
  for _ in $(seq 900); do
    if "$@" > /dev/null 2>&1; then return; fi
    sleep 2
  done
  echo "gave up waiting for: $*" >&2
  exit 1
}

on "${nodes[0]}" ray start --block --head --node-ip-address="$head" --port=6379 \
  --include-dashboard=false
wait_for ray health-check --address="$head:6379"
for node in "${nodes[@]:1}"; do
  on "$node" ray start --block --address="$head:6379" --node-ip-address="$(address_of "$node")"
done
wait_for python -c "import ray; ray.init('$head:6379'); assert len(ray.nodes()) == ${#nodes[@]}"

RAY_ADDRESS=$head:6379 examples/verl/train.sh "${@:1:3}" \
  trainer.nnodes="${#nodes[@]}" trainer.n_gpus_per_node="${SLURM_GPUS_ON_NODE:-8}" "${@:4}"
