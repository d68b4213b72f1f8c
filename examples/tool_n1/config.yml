# Single-turn function calling, scored as in Nemotron-Research-Tool-N1. No tool runs.
#
#   vllm serve Qwen/Qwen2.5-7B-Instruct --host 127.0.0.1
#   tool-env rollout examples/tool_n1 --out runs/tool_n1 --server http://127.0.0.1:8000
project_name: Tool-N1

data:
  # Tool-N1's raw JSON, its parquet files for verl, and BFCL's sets load as they are.
  train_file: tasks.jsonl
  val_split: 0.1
  group_size: 5
  # To use the paper's own instructions, put them in a file, with {tools} where the tools go:
  # prompt_template: instructions.txt

model:
  path: Qwen/Qwen2.5-7B-Instruct

rollout:
  max_tokens: 4096

rewards:
  tool_n1_v0: 1  # the paper's variant
  tool_calls: 0  # recorded only: whether the calls are right, whatever their format
