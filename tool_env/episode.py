"""The rules of an episode. `ToolUseEnv` and the collector are shells around this file."""

import copy
import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal

from tool_env import workers
from tool_env.chat.messages import (
    BadCall,
    Message,
    TokenLimit,
    ToolCall,
    as_message,
    fresh,
    reply_places,
    well_formed,
)
from tool_env.chat.parser import calls_of
from tool_env.decorated import Decorated
from tool_env.errors import InputError, RewardError, SimulatedUserError, describe
from tool_env.rewards.total import Total, total
from tool_env.setups import Setup
from tool_env.tools.dispatch import MAX_CALLS, Dispatcher
from tool_env.tools.state import State
from tool_env.users import User

StopReason = Literal["answered", "max_turns", TokenLimit, "error"]

_CUT = "… [cut]"


class Episode:
    """One attempt at a task: `open`, some `step`s, `score`, and however it ends, `close`.

    It speaks messages, and knows nothing of tokens.
    """

    def __init__(self, setup: Setup, waiter: workers.Waiter) -> None:
        self.setup = setup
        self.messages = setup.task.prompt()
        self.turns = self.failed_calls = 0
        self.stop_reason: StopReason | None = None
        self.shown_state: Any = None
        """What rewards and the user get as `args.state`."""
        self.scoring: Decorated | None = None
        """The reward that is running, or that ran last."""
        self._limits, self._waiter = setup.rules.limits, waiter
        self._state: State | None = None
        self._through_last_reply = 0

    @property
    def terminated(self) -> bool:
        """Whether the episode reached its own end. One that a limit stopped is truncated."""
        policy = self._limits.termination_policy
        return self.stop_reason == "answered" or self.stop_reason == policy == "max_turns"

    async def open(self) -> None:
        task = self.setup.task
        if task.declared_tools is None and (owners := self.setup.rules.state_classes):
            self._state = State(self._waiter)
            await self._state.open(owners, copy.deepcopy(task), self._limits.tool_timeout)
            self.shown_state = self._state.value

    async def restore(self, messages: list[Message], turns: int) -> None:
        """Take up a stored conversation. Only its calls on the state run again, to rebuild that."""
        self.messages, self.turns = fresh(messages), turns
        setup = self.setup
        for place in reply_places((one["role"] for one in messages), turns):
            self._through_last_reply = place + 1
            if self._state is not None:
                calls = calls_of(messages[place], setup.rules.parser, setup.schemas)[:MAX_CALLS]
                own = {name: tool for name, tool in setup.tools.items() if tool.owner}
                await Dispatcher(own, self._limits.tool_timeout, self._waiter, self._state).run(
                    calls
                )

    async def close(self) -> None:
        state, self._state = self._state, None
        if state is not None:
            await state.close()

    async def step(self, reply: object) -> list[Message]:
        """Play one turn: add the reply, and return the messages that answer it."""
        setup, message = self.setup, self._add_reply(reply)
        if setup.task.declared_tools is not None:
            answered = True
        elif calls := calls_of(message, setup.rules.parser, setup.schemas):
            answered = await self._run(
                calls, [one.get("id") for one in message.get("tool_calls", ())]
            )
        elif setup.rules.user is not None:
            answered = await self._ask(setup.rules.user)
        else:
            answered = self._limits.termination_policy == "last_tool"
        if answered:
            self.stop_reason = "answered"
        elif self.turns >= self._limits.max_turns:
            self.stop_reason = "max_turns"
        return self.messages[self._through_last_reply :]

    def cut(self, limit: TokenLimit, reply: object = None) -> None:
        """End at a token limit. A reply that it cut short is added, and its calls do not run."""
        if reply is not None:
            self._add_reply(reply)
        self.stop_reason = limit

    def _add_reply(self, reply: object) -> Message:
        if isinstance(reply, str):
            message = {"role": "assistant", "content": well_formed(reply)}
        else:
            message = as_message(reply)
        if message["role"] != "assistant":
            raise InputError(f"an action is the assistant's turn, not the {message['role']}'s")
        self.messages.append(message)
        self.turns += 1
        self._through_last_reply = len(self.messages)
        return message

    async def score(self) -> Total:
        """The reward. What follows the last reply is left out, since the model never saw it."""
        rewards, timeout = self.setup.rewards, self._limits.reward_timeout
        values = []
        for reward in rewards:
            self.scoring = reward
            own_clock = reward.builtin is not None
            values.append(await self._call(reward, None if own_clock else timeout, RewardError))
        return total(rewards, values)

    async def _run(self, calls: list[ToolCall | BadCall], given_ids: list[str | None]) -> bool:
        """Answer the calls. Returns whether one of them ends the episode."""
        # A chat API wants an answer for each id. In text, one answer covers all the excess calls.
        calls = calls if given_ids else calls[: MAX_CALLS + 1]
        tools, limits = self.setup.tools, self._limits
        results = await Dispatcher(tools, limits.tool_timeout, self._waiter, self._state).run(calls)
        final = False
        for index, (call, result) in enumerate(zip(calls, results, strict=True)):
            self.messages.append(
                {
                    "role": "tool",
                    "name": call.name[:100],
                    "tool_call_id": (given_ids and given_ids[index])
                    or f"call_{self.turns}_{index}",
                    "content": _shortened(result.text, limits.max_tool_response_chars),
                }
            )
            self.failed_calls += result.failed
            final = final or (not result.failed and tools[call.name].final)
        return final

    async def _ask(self, user: User) -> bool:
        """Add the simulated user's answer. Returns whether it ends the episode."""
        timeout = None if user.own_clock else self._limits.tool_timeout
        text = await self._call(user, timeout, SimulatedUserError)
        if text is not None and not isinstance(text, str):
            raise SimulatedUserError(f"{user.label} returned {text!r:.80}, not text or None")
        if text is not None:
            self.messages.append({"role": "user", "content": well_formed(text)})
        return text is None

    async def _call(
        self, function: Decorated, timeout: float | None, failure: type[Exception]
    ) -> Any:
        """Call a reward or the user with `(args, messages)`. If it fails, raise `failure`."""
        args = self.setup.args(self.shown_state)
        seen = self.messages[: self._through_last_reply]
        try:
            if function.is_inline:
                return function(args, seen)
            job = await self._start(
                functools.partial(function, args.copy(), fresh(seen)), function.is_async
            )
            if await workers.finish(job, self._waiter, timeout):
                return job.result()
        except (Exception, SystemExit) as error:
            raise failure(f"{function.label} raised {describe(error)}") from error
        raise failure(f"{function.label} timed out after {timeout} s")

    async def _start(self, call: Callable[[], Any], is_async: bool) -> Future[Any]:
        if self._state is not None:
            return await self._state.start_reader(call, is_async)
        return workers.start(call, is_async, self._waiter)


def _shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return text[: limit - len(_CUT)] + _CUT if limit > len(_CUT) else text[:limit]
