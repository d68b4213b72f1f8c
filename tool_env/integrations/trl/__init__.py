"""TRL's `GRPOTrainer`: a `rollout_func` for it, and the `train` command on top of that."""

from tool_env.integrations.trl.rollouts import Rollouts

__all__ = ["Rollouts"]
