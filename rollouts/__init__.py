"""Rollouts: drive an environment with an engine, and keep the scored groups."""

from tool_env.project.config import Sampling
from tool_env.rollouts.arrays import to_arrays
from tool_env.rollouts.collector import Collector
from tool_env.rollouts.engines import (
    Capacity,
    ChatAPI,
    Completion,
    Engine,
    Request,
    TransformersEngine,
    VLLMEngine,
    VLLMServer,
)
from tool_env.rollouts.run import Run, load_run
from tool_env.rollouts.trajectory import Batch, Group, Trajectory

__all__ = [
    "Batch",
    "Capacity",
    "ChatAPI",
    "Collector",
    "Completion",
    "Engine",
    "Group",
    "Request",
    "Run",
    "Sampling",
    "Trajectory",
    "TransformersEngine",
    "VLLMEngine",
    "VLLMServer",
    "load_run",
    "to_arrays",
]
