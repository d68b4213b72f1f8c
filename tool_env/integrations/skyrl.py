"""SkyRL: importing this module registers the environment `tool_env` with skyrl-gym."""

import sys
from collections.abc import Mapping
from typing import Any

import skyrl_gym
from skyrl_gym.envs.base_text_env import BaseTextEnv

from tool_env.chat import Message
from tool_env.chat.messages import fresh
from tool_env.chat.template import with_tools_in_system
from tool_env.chat.tokens import Tokens
from tool_env.errors import InputError, JobStoppedError
from tool_env.integrations import NAME
from tool_env.integrations.exported import task_of


class ToolUseTextEnv(BaseTextEnv):  # type: ignore[misc]
    """`extras` is a row from `export --format verl`. A failure of ours raises."""

    def __init__(self, env_config: Any = None, extras: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self._extra_info = (extras or {}).get("extra_info")
        self._project = (env_config or {}).get("project")
        self._running = False
        self._info: dict[str, Any] = {}

    def init(self, prompt: list[Message]) -> tuple[list[Message], dict[str, Any]]:
        project, env, self._setup = task_of(self._extra_info, prompt, self._project)
        if project.model is None:
            raise InputError(f"{project.file.path}: SkyRL needs `model.path`, for its tokenizer")
        self._env, config = env.twin(), project.config
        observation, info = self._env.reset(options={"task": self._setup.position})
        self._running, self._seen = True, len(observation["messages"])
        template = env.template(project.model, config.chat_template_kwargs)
        # SkyRL gives the chat template no tools.
        messages = with_tools_in_system(observation["messages"], self._setup.schemas)
        window = config.rollout.max_context_window or sys.maxsize
        self._tokens = Tokens(template, template.first_prompt(messages, []), window, sys.maxsize)
        return [template.prepare(message) for message in messages], info

    def step(self, action: str) -> dict[str, Any]:
        self._running, tokens = False, self._tokens
        observation, score, *ended, self._info = self._env.step(
            tokens.inserted.reply_start + action
        )
        messages, vocabulary = observation["messages"], tokens.template.vocabulary
        new, self._seen = messages[self._seen + 1 :], len(messages)
        if not any(ended):
            # SkyRL keeps the real tokens. These only tell when the context is full.
            ids = [*vocabulary.encode(action), tokens.template.end_of_turn]
            tokens.add_reply(ids, [0.0] * len(ids))
            tokens.insert(messages[0], new, [])
            if not tokens.budget:
                _, score, *ended, self._info = self._env.truncate("max_context_window")
        self._running = not any(ended)
        return {
            "observations": [{key: vocabulary.as_data(one[key]) for key in one} for one in new],
            "reward": score,
            "done": not self._running,
            "metadata": fresh(self._info),
        }

    def get_metrics(self) -> dict[str, Any]:
        return {"turns": self._info.get("turn", 0), **self._info.get("rewards", {})}

    def close(self) -> None:
        """SkyRL would train on an episode that it left unfinished, with a reward of 0."""
        if self._running:
            self._running = False
            self._env.close()
            raise JobStoppedError(
                f"{self._setup.name} was left unscored. If SkyRL ran out of room, set "
                "rollout.max_context_window a little under generator.max_input_length."
            )


skyrl_gym.register(NAME, entry_point=f"{__name__}:ToolUseTextEnv")
