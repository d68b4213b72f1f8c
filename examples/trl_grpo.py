"""Two steps of TRL's own GRPOTrainer on an environment: python examples/trl_grpo.py OUT"""

import sys

from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from tool_env import load_project
from tool_env.integrations.trl import Rollouts
from tool_env.project import STARTER

rollouts = Rollouts(load_project(STARTER).env())
trainer = GRPOTrainer(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    args=GRPOConfig(
        sys.argv[1],
        max_steps=2,
        num_generations=4,
        per_device_train_batch_size=2,
        generation_batch_size=4,
        max_completion_length=48,
        use_cpu=True,
        bf16=False,
    ),
    peft_config=LoraConfig(),
    train_dataset=rollouts.dataset(),
    rollout_func=rollouts,
    reward_funcs=rollouts.reward,
)
trainer.train()
