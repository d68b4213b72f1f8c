# A task that SmolLM2-135M learns on two CPU cores: look a town up, and copy the right fact.
#
#   python examples/towns/write_tasks.py
#   tool-env train examples/towns --out runs/towns
project_name: Towns

data:
  train_file: train.jsonl
  eval_file: eval.jsonl
  group_size: 8
  batch_size: 1

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  qlora_rank: 8

rollout:
  max_turns: 2
  max_tokens: 40
  temperature: 0.7
  seed: 0

rewards: [accuracy]

trainer:
  learning_rate: 0.0003
  save_step: 25
  eval_step: 50
  micro_batch_size: 4
