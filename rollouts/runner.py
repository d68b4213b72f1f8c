"""Start the episodes of a group as there is room for them, and gather their trajectories."""

import asyncio
import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tool_env.chat import Message
from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.chat.tokens import Tokens
from tool_env.episode import Episode
from tool_env.errors import InputError, PromptError, TemplateError, located
from tool_env.project.config import Sampling
from tool_env.rollouts.admission import Growth
from tool_env.rollouts.engines import ChatAPI
from tool_env.rollouts.engines.engine import weights_of
from tool_env.rollouts.fleet import Fleet, Pace, Seat
from tool_env.rollouts.policies import ChatPolicy, Draw, Policy, Reply, TokenPolicy
from tool_env.rollouts.sampler import sample
from tool_env.rollouts.trajectory import Trajectory
from tool_env.setups import Setup
from tool_env.templates import template_for

Spawn = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


@dataclass(frozen=True, slots=True)
class Order:
    """Some episodes of one task."""

    position: int
    samples: Sequence[int]
    repeat: int = 0
    """How often the task has been sampled before, so that an epoch does not reuse seeds."""


Start = Callable[[Order], Coroutine[Any, Any, Awaitable[list[Trajectory]]]]
"""Returns once all of an order's episodes have started, with a way to wait for them."""


class Runner(Protocol):
    lanes: int
    """How many groups can be starting at once."""
    on_episode: Callable[[Trajectory], None]

    def open(self, spawn: Spawn) -> tuple[Start, Sequence[asyncio.Task[Any]]]:
        """Begin a stream of groups. The tasks watch over it, and are to be cancelled at its end."""


class LocalRunner:
    def __init__(
        self,
        setups: Sequence[Setup],
        engines: Sequence[Any],
        sampling: Sampling,
        pace: Pace,
        max_context_window: int | None,
        chat_template_kwargs: Mapping[str, Any] | None,
    ) -> None:
        """Refuses a model whose template cannot carry these tasks."""
        self.lanes = len(engines)
        self.on_episode: Callable[[Trajectory], None] = lambda _: None
        self._setups, self._engines, self._sampling, self._pace = setups, engines, sampling, pace
        self._template_kwargs, self._template = chat_template_kwargs, None
        self._window = max_context_window or sys.maxsize
        _check_one_model(engines)
        if not isinstance(engines[0], ChatAPI):
            self._window = min(self._window, *(engine.context_window for engine in engines))
            with located(engines[0].model):
                self._template = template_for(setups, engines[0].tokenizer, chat_template_kwargs)
        # Until a turn has been seen, it is guessed to be a long reply and a short result.
        self._growth = Growth(
            setups[0].rules.limits.max_turns, min(sampling.max_tokens, 1024) + 256
        )

    def speed_up(self) -> None:
        """Load a faster tokenizer, if there will be tools' results to encode."""
        if self._template is not None and any(setup.tools for setup in self._setups):
            self._template.vocabulary.speed_up()

    def open(self, spawn: Spawn) -> tuple[Start, Sequence[asyncio.Task[Any]]]:
        fleet, watchers = self._fleet(spawn)
        return functools.partial(self._start, fleet, spawn), watchers

    def _fleet(self, spawn: Spawn) -> tuple[Fleet, Sequence[asyncio.Task[Any]]]:
        _check_one_model(self._engines)  # a switch may have reached only some of them
        fleet = Fleet(self._engines, self._pace, self._window, self._growth)
        return fleet, [spawn(station.watch()) for station in fleet.stations]

    async def _start(self, fleet: Fleet, spawn: Spawn, order: Order) -> Awaitable[list[Trajectory]]:
        setup, episodes = self._setups[order.position], []
        make_policy, prompt_tokens = self._policies(setup, setup.task.prompt())
        async with fleet.place(prompt_tokens) as placement:
            for number in order.samples:
                seat = await fleet.admit(placement)
                policy = make_policy(self._draw(seat, order.position, order.repeat, number))
                episodes.append(spawn(self._sample(setup, policy, seat, number)))
        return asyncio.gather(*episodes)

    @contextlib.asynccontextmanager
    async def policy(self, setup: Setup, messages: list[Message] | None) -> AsyncIterator[Policy]:
        """The model as the policy of a single episode, which may start from stored messages."""
        make_policy, prompt_tokens = self._policies(setup, messages or setup.task.prompt())
        fleet, watchers = self._fleet(asyncio.create_task)
        try:
            async with fleet.place(prompt_tokens) as placement:
                seat = await fleet.admit(placement)
            yield make_policy(self._draw(seat, setup.position, 0, 0))
        finally:
            for watcher in watchers:
                watcher.cancel()

    def _draw(self, seat: Seat, *place: int) -> Draw:
        return Draw(seat.generate, self._sampling, self._window, place)

    async def _sample(self, setup: Setup, policy: Policy, seat: Seat, number: int) -> Trajectory:
        try:
            trajectory = await sample(setup, policy, number, self._engines[0].model)
        finally:
            seat.leave()
        self.on_episode(trajectory)
        return trajectory

    def _policies(
        self, setup: Setup, messages: list[Message]
    ) -> tuple[Callable[[Draw], Policy], int]:
        """A way to make each episode's policy, and the size of the prompt that they share."""
        if (template := self._template) is None:
            return lambda draw: ChatPolicy(draw, self._engines[0], self._template_kwargs), 0
        try:
            prompt = template.first_prompt(messages, setup.schemas)
        except TemplateError as error:
            problem = str(error)
        else:
            if (size := len(prompt.ids)) < self._window:
                return lambda draw: TokenPolicy(draw, template, prompt), size
            problem = f"the prompt has {size:,} tokens, and the context holds {self._window:,}"
        return lambda _: _Unplayable(template, f"{setup.name}: {problem}"), 0


def _check_one_model(engines: Sequence[Any]) -> None:
    models = sorted({(engine.model, weights_of(engine)) for engine in engines})
    if len(models) != 1:
        names = (name if name == weights else f"{name} ({weights})" for name, weights in models)
        raise InputError(f"the servers must have one model, and have {', '.join(names)}")


class _Unplayable:
    """The policy for a task whose first prompt cannot be sent."""

    def __init__(self, template: ChatTemplate, problem: str) -> None:
        self.tokens, self._problem = Tokens(template, Prompt([], ""), 0, 0), problem

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        raise PromptError(self._problem)
