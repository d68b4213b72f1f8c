"""Step an exported task as SkyRL does: python examples/skyrl_gym_env.py TASKS.parquet"""

import sys

import pyarrow.parquet
import skyrl_gym

import tool_env.integrations.skyrl  # noqa: F401

row = pyarrow.parquet.read_table(sys.argv[1]).to_pylist()[0]
env = skyrl_gym.make(row["env_class"], env_config={}, extras=row)
prompt, _ = env.init(row["prompt"])
print(prompt[-1]["content"])
print(env.step(f"Final Answer: {row['reward_model']['ground_truth']}"))
env.close()
