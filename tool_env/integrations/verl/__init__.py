"""verl: a reward function here, and an agent loop in `agent_loop`, which alone needs verl."""

from tool_env.integrations.verl.score import compute_score

__all__ = ["compute_score"]
