"""Shells that put the one episode loop inside TRL, verl and SkyRL."""

NAME = "tool_env"
"""The agent loop's name in verl, the environment's in SkyRL, and their rows' data source."""
