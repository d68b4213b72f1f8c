"""The rules of an episode. `ToolUseEnv` and the collector are shells around this file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pydantic

from tool_env.chat.messages import Message, ToolSchema, as_message
from tool_env.chat.parser import Parser, calls_of
from tool_env.errors import InputError, located, unknown
from tool_env.rewards import BUILTIN, Reward, RewardArgs
from tool_env.rewards.total import Total, total
from tool_env.tasks import Task
from tool_env.tools import Tool
from tool_env.tools.dispatch import MAX_CALLS, run_calls
from tool_env.workers import Waiter

StopReason = Literal["answered", "max_turns", "max_tokens", "max_context_window", "error"]
TerminationPolicy = Literal["last_tool", "max_turns"]
Seconds = Annotated[float, pydantic.Field(gt=0, le=1e6)]

_CUT = "… [cut]"


class Limits(pydantic.BaseModel, frozen=True, extra="forbid"):
    """When an episode ends, and what its tools and rewards may take. None is no limit."""

    max_turns: pydantic.PositiveInt = 3
    termination_policy: TerminationPolicy = "last_tool"
    tool_timeout: Seconds | None = 60
    reward_timeout: Seconds | None = 60
    max_tool_response_chars: pydantic.PositiveInt | None = 4000

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _not_yes_or_no(cls, value: object) -> object:
        if isinstance(value, bool):  # YAML's `off` would otherwise be 0, and `on` 1
            raise ValueError("it is not a yes-or-no setting")
        return value


@dataclass(frozen=True, slots=True)
class Setup:
    """A task with the tools, rewards and limits that apply to it."""

    task: Task
    position: int
    tools: Mapping[str, Tool]
    schemas: Sequence[ToolSchema]
    rewards: Sequence[Reward]
    limits: Limits
    parser: Parser

    @property
    def task_id(self) -> str:
        return str(self.position) if self.task.id is None else self.task.id

    @property
    def name(self) -> str:
        """The task as an error message names it."""
        return ": ".join(filter(None, [self.task.source, f"task {self.task_id}"]))

    @property
    def args(self) -> RewardArgs:
        return RewardArgs(self.task.metadata, self.task.variables, self.schemas, self.parser)


def set_up(
    task: Task,
    position: int,
    tools: Mapping[str, Tool],
    rewards: Mapping[str, Reward],
    limits: Limits,
    parser: Parser,
) -> Setup:
    """Look up a task's tools and rewards, and refuse a task that they cannot serve."""
    with located(task.source or f"task {position}"):
        if task.declared_tools is not None:
            tools = {}
        elif task.tools is not None:
            tools = {name: look_up("tool", name, tools) for name in task.tools}
        schemas = task.declared_tools or [tool.schema for tool in tools.values()]
        names = task.rewards or rewards or filter(None, [task.default_reward])
        known = {**BUILTIN, **rewards}
        chosen = [look_up("reward", name, known) for name in dict.fromkeys(names)]
        setup = Setup(task, position, tools, schemas, chosen, limits, parser)
        for reward in chosen:
            if reward.builtin is not None:
                reward.builtin.right_replies(setup.args)
    return setup


def look_up(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise InputError(unknown(kind, name, known))
    return known[name]


class Episode:
    """One attempt at a task. It speaks messages, and knows nothing of tokens."""

    def __init__(self, setup: Setup, waiter: Waiter) -> None:
        self.setup = setup
        self.messages = setup.task.prompt()
        self.turns = 0
        self.stop_reason: StopReason | None = None
        self._waiter = waiter
        self._through_last_reply = 0

    @property
    def terminated(self) -> bool:
        """Whether the episode reached its own end. One that a limit stopped is truncated."""
        return self.stop_reason == "answered" or (
            self.stop_reason == self.setup.limits.termination_policy == "max_turns"
        )

    async def step(self, reply: object) -> list[Message]:
        """Play one turn: add the reply, run its calls, and return the messages that answer it."""
        setup, limits = self.setup, self.setup.limits
        message = self.add_reply(reply)
        if setup.task.declared_tools is not None:
            self.stop_reason = "answered"
            return []
        calls = calls_of(message, setup.parser, setup.schemas)
        # A chat API wants an answer for each id. In text, one answer covers all the excess calls.
        given_ids = [call.get("id") for call in message.get("tool_calls", ())]
        calls = calls if given_ids else calls[: MAX_CALLS + 1]
        results = await run_calls(calls, setup.tools, limits.tool_timeout, self._waiter)
        answers = [
            {
                "role": "tool",
                "name": call.name[:100],
                "tool_call_id": (given_ids and given_ids[index]) or f"call_{self.turns}_{index}",
                "content": _shortened(result, limits.max_tool_response_chars),
            }
            for index, (call, result) in enumerate(zip(calls, results, strict=True))
        ]
        self.messages += answers
        if not calls and limits.termination_policy == "last_tool":
            self.stop_reason = "answered"
        elif self.turns >= limits.max_turns:
            self.stop_reason = "max_turns"
        return answers

    def add_reply(self, reply: object) -> Message:
        """Add a reply without running its calls, as for one that the token limit cut short."""
        message = as_message(
            {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
        )
        if message["role"] != "assistant":
            raise InputError(f"an action is the assistant's turn, not the {message['role']}'s")
        self.messages.append(message)
        self.turns += 1
        self._through_last_reply = len(self.messages)
        return message

    async def score(self) -> Total:
        """The reward. Results after the last reply are left out, since the model never saw them."""
        setup, seen = self.setup, self.messages[: self._through_last_reply]
        return await total(
            setup.rewards, setup.args, seen, setup.limits.reward_timeout, self._waiter
        )


def _shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return text[: limit - len(_CUT)] + _CUT if limit > len(_CUT) else text[:limit]
