"""`ToolUseEnv`: episodes behind Gymnasium's interface."""

import copy
import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self, get_args

import gymnasium as gym

from tool_env.chat.messages import TokenLimit, fresh
from tool_env.chat.parser import Parser, parse_calls
from tool_env.episode import Episode
from tool_env.errors import InputError, unknown
from tool_env.markup import episode_html
from tool_env.memory import building_up
from tool_env.render import render_ending, render_messages
from tool_env.rewards import Reward
from tool_env.rewards.total import Total
from tool_env.setups import Rules, Setup, by_name, checked_limits, set_up, tools_by_name
from tool_env.spaces import ConversationSpace, Observation, ReplySpace
from tool_env.tasks import Task
from tool_env.users import User
from tool_env.workers import BLOCKING, run_blocking

if TYPE_CHECKING:
    from tool_env.chat.template import ChatTemplate

Step = tuple[Observation, float, bool, bool, dict[str, Any]]

_UNSCORED = Total(0.0, {}, {})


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
        tools: Iterable[Any] = (),
        rewards: Iterable[Callable[..., Any]] = (),
        *,
        user: Callable[..., Any] | None = None,
        parser: Parser = parse_calls,
        render_mode: str | None = None,
        **limits: Any,
    ) -> None:
        self.tasks, tools, rewards = list(tasks), list(tools), list(rewards)
        if not self.tasks or not all(isinstance(task, Task) for task in self.tasks):
            raise InputError("`tasks` must be one or more Task objects; load_tasks() makes them")
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(unknown("render_mode", render_mode, self.metadata["render_modes"]))
        self.rules = Rules(
            tools=tools_by_name(tools),
            rewards=by_name(Reward, rewards),
            limits=checked_limits(limits),
            parser=parser,
            user=user if user is None or isinstance(user, User) else User(user),
        )
        with building_up():
            self.setups = [set_up(task, n, self.rules) for n, task in enumerate(self.tasks)]
        self.render_mode = render_mode
        self.observation_space = ConversationSpace()
        self.action_space = ReplySpace()
        # With a spec, Gymnasium can make copies of an environment that `gym.make` did not make.
        given: dict[str, Any] = {
            "tasks": self.tasks,
            "tools": tools,
            "rewards": rewards,
            "user": user,
        }
        given |= {"parser": parser, "render_mode": render_mode, **limits}
        self.spec = dataclasses.replace(gym.spec("tool_env/ToolUse-v0"), kwargs=given)
        self._episode: Episode | None = None
        self._total: Total | None = None
        self._templates: dict[tuple[Any, str], ChatTemplate] = {}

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
        self.close()
        self._episode = episode = Episode(setup, BLOCKING)
        self._total = None
        try:
            run_blocking(episode.open())
        except BaseException:
            self.close()
            raise
        self._show(since=0)
        return _observe(episode), {"task": setup.position, "task_id": setup.task_id}

    def step(self, action: Any) -> Step:
        """Play one assistant turn, given as text or as an OpenAI assistant message."""
        return self._turn(action, None)

    def truncate(self, limit: TokenLimit = "max_tokens", reply: Any = None) -> Step:
        """End and score the episode at a token limit. No call of a `reply` that was cut runs."""
        if limit not in get_args(TokenLimit):
            raise InputError(unknown("limit", limit, get_args(TokenLimit)))
        if reply is None and self._episode is not None and not self._episode.turns:
            raise InputError("an episode with no reply cannot be scored")
        return self._turn(reply, limit)

    def twin(self) -> Self:
        """Another environment on the same tasks and tools, which are not copied."""
        twin = copy.copy(self)
        twin._episode = twin._total = twin._np_random = twin._np_random_seed = None
        return twin

    def template(self, tokenizer: Any, kwargs: Mapping[str, Any] | None = None) -> "ChatTemplate":
        """A model's chat template, checked on the tasks. Twins share it, since it is costly."""
        from tool_env.templates import template_for

        # A tokenizer can be changed in place. Its repr shows all of that but the chat template.
        key = tokenizer, repr([tokenizer, getattr(tokenizer, "chat_template", ""), kwargs or {}])
        if key not in self._templates:
            self._templates[key] = template_for(self.setups, tokenizer, kwargs)
        return self._templates[key]

    def _turn(self, action: Any, limit: TokenLimit | None) -> Step:
        episode = self._episode
        if episode is None or episode.stop_reason is not None:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        before = len(episode.messages)
        try:
            if limit is None:
                run_blocking(episode.step(action))
            else:
                episode.cut(limit, action)
            if episode.stop_reason is not None:
                self._total = run_blocking(episode.score())
        except BaseException:
            if len(episode.messages) > before:  # an action that was refused can be given again
                episode.stop_reason = "error"
            raise
        finally:
            if episode.stop_reason is not None:
                self.close()
        self._show(since=before)
        total = self._total or _UNSCORED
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

    def close(self) -> None:
        """End the episode, if one is running, and close its state."""
        if self._episode is not None:
            self._episode.stop_reason = self._episode.stop_reason or "error"
            run_blocking(self._episode.close())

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
        return "\n".join(filter(None, [text, self._ending()]))

    def _ending(self) -> str | None:
        if self._episode is None or (total := self._total) is None:
            return None
        return render_ending(
            str(self._episode.stop_reason), total.value, total.parts, total.reasons
        )

    def _repr_html_(self) -> str | None:
        return episode_html(self._episode.messages, self._ending()) if self._episode else None


def _observe(episode: Episode) -> Observation:
    observation = {"messages": fresh(episode.messages)}
    if episode.setup.schemas:
        observation["tools"] = episode.setup.copy_schemas()
    return observation


def bare(env: gym.Env[Any, Any], who: str) -> ToolUseEnv:
    """The environment under the wrappers that `gym.make` adds, which change nothing."""
    while isinstance(env, gym.wrappers.OrderEnforcing | gym.wrappers.PassiveEnvChecker):
        env = env.env
    if not isinstance(env, ToolUseEnv):
        raise InputError(
            f"{who} plays episodes itself, so {type(env).__name__} would have no effect. "
            "Give it the ToolUseEnv."
        )
    return env
