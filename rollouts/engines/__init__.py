"""Engines: token ids in, token ids with their log-probabilities out."""

from tool_env.rollouts.engines.chat import ChatAPI
from tool_env.rollouts.engines.engine import Capacity, Completion, Engine, Request
from tool_env.rollouts.engines.in_process import VLLMEngine
from tool_env.rollouts.engines.local import TransformersEngine
from tool_env.rollouts.engines.server import VLLMServer

__all__ = [
    "Capacity",
    "ChatAPI",
    "Completion",
    "Engine",
    "Request",
    "TransformersEngine",
    "VLLMEngine",
    "VLLMServer",
]
