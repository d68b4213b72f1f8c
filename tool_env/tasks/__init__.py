"""Tasks, and a reader for each task format."""

from tool_env.tasks.load import load_tasks
from tool_env.tasks.task import Task

__all__ = ["Task", "load_tasks"]
