"""Train language models to use tools."""

import gymnasium

from tool_env.env import ENV_ID, ToolUseEnv
from tool_env.errors import InputError
from tool_env.project import load_project
from tool_env.rewards import RewardArgs, Score, reward
from tool_env.tasks import Task, load_tasks
from tool_env.tools import tool
from tool_env.users import persona

__all__ = [
    "InputError",
    "RewardArgs",
    "Score",
    "Task",
    "ToolUseEnv",
    "load_project",
    "load_tasks",
    "persona",
    "reward",
    "tool",
]

gymnasium.register(ENV_ID, entry_point="tool_env.project:make_env")
