"""Engines: token ids in, token ids with their log-probabilities out."""

from tool_env.rollouts.engines.engine import Completion, Engine, Request
from tool_env.rollouts.engines.local import TransformersEngine
from tool_env.rollouts.engines.server import VLLMServer

__all__ = ["Completion", "Engine", "Request", "TransformersEngine", "VLLMServer"]
