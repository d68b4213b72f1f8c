#!/usr/bin/env bash
# A rollout on a SLURM cluster: vLLM and Ray on each node, and the job on the first.
#
#   sbatch --nodes=4 --gpus-per-node=1 rollout.sbatch PROJECT RUN MODEL [more rollout options]
#
# RUN, and any Wikipedia index, must be on a file system that every node has. When SLURM requeues
# the job, this script starts again from the top, and the run goes on from where it stopped.
#
#SBATCH --job-name=tool-env
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
project=$1 run=$2 model=$3
shift 3
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address_of() { getent ahostsv4 "$1" | awk 'NR == 1 { print $1 }'; }
head=$(address_of "${nodes[0]}")

# The servers have to listen on the cluster's network, so each gets a key made for this job.
VLLM_API_KEY=$(python -c 'import secrets; print(secrets.token_hex())')
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex())')
export VLLM_API_KEY RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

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
servers=()
for node in "${nodes[@]}"; do
  address=$(address_of "$node")
  # VLLM can add options, as in VLLM="vllm serve --tensor-parallel-size 8 --model".
  on "$node" ${VLLM:-vllm serve} "$model" --host "$address" --port 8000
  servers+=(--server "http://$address:8000")
done

wait_for ray health-check --address="$head:6379"
for node in "${nodes[@]:1}"; do
  on "$node" ray start --block --address="$head:6379" --node-ip-address="$(address_of "$node")"
done
for node in "${nodes[@]}"; do
  wait_for curl --fail --noproxy '*' "http://$(address_of "$node"):8000/health"
done

tool-env rollout "$project" --out "$run" --model "$model" --ray "$head:6379" "${servers[@]}" "$@"
