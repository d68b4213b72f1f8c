#!/usr/bin/env bash
# GRPO in verl on a project's tasks: train.sh PROJECT OUT MODEL [more verl options]
#
# PROJECT and OUT must be on a file system that every node has. The project needs held-out tasks.
# Run again, it goes on from verl's last checkpoint.
set -euo pipefail
project=$1 out=$(realpath -m "$2") model=$3
here=$(cd "$(dirname "$0")" && pwd)
for split in train eval; do
  [ -e "$out/$split.parquet" ] ||
    tool-env export "$project" --format verl --split "$split" --out "$out/$split.parquet" >&2
done

exec python -m verl.trainer.main_ppo \
  data.train_files="$out/train.parquet" data.val_files="$out/eval.parquet" \
  reward.custom_reward_function.path=pkg://tool_env.integrations.verl \
  actor_rollout_ref.rollout.agent.agent_loop_config_path="$here/agent_loop.yml" \
  actor_rollout_ref.model.path="$model" \
  algorithm.adv_estimator=grpo \
  data.train_batch_size=256 data.max_prompt_length=4096 data.max_response_length=4096 \
  actor_rollout_ref.rollout.name=vllm actor_rollout_ref.rollout.n=5 \
  actor_rollout_ref.rollout.tensor_model_parallel_size=1 \
  actor_rollout_ref.actor.optim.lr=1e-6 actor_rollout_ref.actor.ppo_mini_batch_size=256 \
  actor_rollout_ref.actor.use_dynamic_bsz=True \
  actor_rollout_ref.actor.use_kl_loss=True actor_rollout_ref.actor.kl_loss_coef=0.001 \
  trainer.logger=console trainer.default_local_dir="$out/checkpoints" \
  trainer.save_freq=20 trainer.test_freq=20 trainer.total_epochs=4 \
  "${@:4}"
