"""`ToolUseEnv`: episodes behind Gymnasium's interface."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import gymnasium as gym
import pydantic
from gymnasium.envs.registration import EnvSpec

from tool_env.chat.messages import fresh
from tool_env.chat.parser import Parser, parse_calls
from tool_env.decorated import Decorated
from tool_env.episode import Episode, Limits, Setup, set_up
from tool_env.errors import InputError, unknown
from tool_env.render import render_ending, render_messages
from tool_env.rewards import Reward
from tool_env.rewards.total import Total
from tool_env.spaces import ConversationSpace, Observation, ReplySpace
from tool_env.tasks import Task
from tool_env.tools import Tool
from tool_env.workers import BLOCKING, run_blocking

ENV_ID = "tool_env/ToolUse-v0"

D = TypeVar("D", bound=Decorated)


class ToolUseEnv(gym.Env[Observation, Any]):
    """An environment whose action is one assistant turn.

    The keyword `limits` are `max_turns` (3), `termination_policy` ("last_tool"), `tool_timeout`
    (60 s), `reward_timeout` (60 s) and `max_tool_response_chars` (4,000).

    >>> from tool_env import load_tasks
    >>> env = ToolUseEnv(load_tasks([{"question": "Who wrote Emma?", "answer": "Jane Austen"}]))
    >>> observation, info = env.reset(seed=0)
    >>> env.step("Final Answer: Jane Austen")[1:4]
    (1.0, True, False)
    """

    metadata = {"render_modes": ["ansi", "human"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        tasks: Iterable[Task],
        tools: Iterable[Callable[..., Any]] = (),
        rewards: Iterable[Callable[..., Any]] = (),
        *,
        parser: Parser = parse_calls,
        render_mode: str | None = None,
        **limits: Any,
    ) -> None:
        self.tasks = list(tasks)
        if not self.tasks or not all(isinstance(task, Task) for task in self.tasks):
            raise InputError("`tasks` must be one or more Task objects; load_tasks() makes them")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(unknown("render_mode", render_mode, self.metadata["render_modes"]))
        self.tools = by_name(Tool, tools)
        self.rewards = by_name(Reward, rewards)
        self.limits = _limits(limits)
        self.parser = parser
        self.setups = [
            set_up(task, position, self.tools, self.rewards, self.limits, parser)
            for position, task in enumerate(self.tasks)
        ]
        self.render_mode = render_mode
        self.observation_space = ConversationSpace()
        self.action_space = ReplySpace()
        # With a spec, Gymnasium can make copies of an environment that `gym.make` did not make.
        given = {"tools": [*self.tools.values()], "rewards": [*self.rewards.values()]}
        given |= {"tasks": self.tasks, "parser": parser, "render_mode": render_mode, **limits}
        self.spec = EnvSpec(ENV_ID, "tool_env.env:ToolUseEnv", kwargs=given)
        self._episode: Episode | None = None
        self._total: Total | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode on task number `options["task"]`, or on one drawn at random."""
        super().reset(seed=seed)
        for key in (options or {}).keys() - {"task"}:
            raise InputError(unknown("option", key, ["task"]))
        if (position := (options or {}).get("task")) is None:
            position = self.np_random.integers(len(self.tasks))
        setup = self.setup(position)
        self._episode = episode = Episode(setup, BLOCKING)
        self._total = None
        self._show(since=0)
        return _observe(episode), {"task": setup.position, "task_id": setup.task_id}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Play one assistant turn, given as text or as an OpenAI assistant message."""
        episode = self._episode
        if episode is None or episode.stop_reason is not None:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        before = len(episode.messages)
        try:
            run_blocking(episode.step(action))
            if episode.stop_reason is not None:
                self._total = run_blocking(episode.score())
        except BaseException:
            if len(episode.messages) > before:  # an action that was refused can be given again
                episode.stop_reason = "error"
            raise
        self._show(since=before)
        total = self._total or Total(0.0, {}, {})
        info = {
            "turn": episode.turns,
            "stop_reason": episode.stop_reason,
            "rewards": dict(total.parts),
            "reasons": dict(total.reasons),
        }
        truncated = episode.stop_reason is not None and not episode.terminated
        return _observe(episode), total.value, episode.terminated, truncated, info

    def render(self) -> Any:
        """The episode so far, in `ansi` mode. `human` mode prints each turn as it happens."""
        if self._episode is None:
            raise gym.error.ResetNeeded("there is no episode to render: call reset() first")
        return None if self.render_mode == "human" else self._text(since=0)

    def setup(self, position: object) -> Setup:
        """The task at this position, with its tools and rewards."""
        if not isinstance(position, numbers.Integral) or not 0 <= int(position) < len(self.tasks):
            raise InputError(f"task {position!r} is not a number from 0 to {len(self.tasks) - 1}")
        return self.setups[int(position)]

    def _show(self, since: int) -> None:
        if self.render_mode == "human":
            print(self._text(since))

    def _text(self, since: int) -> str:
        assert self._episode is not None
        text = render_messages(self._episode.messages[since:])
        if (total := self._total) is not None:
            stop_reason = str(self._episode.stop_reason)
            text += "\n" + render_ending(stop_reason, total.value, total.parts, total.reasons)
        return text


def _observe(episode: Episode) -> Observation:
    observation = {"messages": fresh(episode.messages)}
    if episode.setup.schemas:
        observation["tools"] = fresh(list(episode.setup.schemas))
    return observation


def by_name(kind: type[D], given: Iterable[Any]) -> dict[str, D]:
    """Tools or rewards by name. A plain function is taken as if it had the decorator."""
    noun = kind.__name__.lower()
    named: dict[str, D] = {}
    for item in given:
        if not isinstance(item, kind):
            if not callable(item) or isinstance(item, type | Decorated):
                raise InputError(f"a {noun} is a function with @{noun}, not {item!r:.80}")
            item = kind(item, name=None)
        if named.setdefault(item.name, item) is not item:
            first = named[item.name].source
            raise InputError(f"{item.source}: another {noun} is named {item.name!r}, at {first}")
    return named


def _limits(given: dict[str, Any]) -> Limits:
    for key in given.keys() - Limits.model_fields.keys():
        raise InputError(unknown("argument", key, Limits.model_fields))
    try:
        return Limits(**given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]}={first['input']!r}: {first['msg']}") from None
