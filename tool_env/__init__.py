"""Train language models to use tools."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from tool_env.env import ToolUseEnv
    from tool_env.errors import InputError
    from tool_env.project import load_project
    from tool_env.rewards import RewardArgs, Score, reward
    from tool_env.tasks import Task, load_tasks
    from tool_env.tools.tool import tool
    from tool_env.users import persona
    from tool_env.vector import ToolUseVectorEnv
    from tool_env.wrappers import TextWrapper, TokenWrapper

__all__ = [
    "InputError",
    "RewardArgs",
    "Score",
    "Task",
    "TextWrapper",
    "TokenWrapper",
    "ToolUseEnv",
    "ToolUseVectorEnv",
    "load_project",
    "load_tasks",
    "persona",
    "reward",
    "tool",
]

gymnasium.register(
    "tool_env/ToolUse-v0",
    entry_point="tool_env.project:make_env",
    vector_entry_point="tool_env.project:make_vector_env",
)


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, from the lowest layer that has it."""
    layers = (
        "errors",
        "tools",
        "rewards",
        "tasks",
        "users",
        "env",
        "vector",
        "wrappers",
        "project",
        "rollouts",
    )
    if name in layers:
        return importlib.import_module(f"tool_env.{name}")
    if name in __all__:
        for layer in layers:
            if hasattr(module := importlib.import_module(f"tool_env.{layer}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'tool_env' has no attribute {name!r}")
