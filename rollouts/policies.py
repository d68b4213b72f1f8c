"""Get an episode's replies from an engine: in exact tokens, or through a chat API."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tool_env.chat.messages import Message, TokenLimit
from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.chat.tokens import Tokens
from tool_env.episode import Episode
from tool_env.errors import EndpointError
from tool_env.project.config import Sampling
from tool_env.rollouts.engines import ChatAPI, Completion, Request

_TOO_LONG = re.compile(
    r"context.(?:length|window|size|limit)|prompt is too long|input token", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Reply:
    action: str | Message
    context: int = 0
    """How many tokens came before it."""
    tokens: int = 0
    cut_by: TokenLimit | None = None
    """The limit that cut it short, if one did."""


class Policy(Protocol):
    @property
    def tokens(self) -> Tokens | None: ...

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        """The next reply, given the messages since the last. None if the context has no room."""


@dataclass(frozen=True, slots=True)
class Draw:
    """How one episode is sampled."""

    generate: Callable[[Request], Awaitable[Completion]]
    sampling: Sampling
    window: int
    place: tuple[int, ...]
    """What sets it apart from every other episode of the job."""

    def seed(self, turn: int) -> int | None:
        """A seed for this turn alone: with only the user's, a group would be all alike."""
        if self.sampling.seed is None:
            return None
        text = repr((self.sampling.seed, self.place, turn))
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())


class TokenPolicy:
    def __init__(self, draw: Draw, template: ChatTemplate, prompt: Prompt) -> None:
        self._draw = draw
        self.tokens = Tokens(template, prompt, draw.window, draw.sampling.max_tokens)

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        sampling, tokens = self._draw.sampling, self.tokens
        if tokens.completion_ids:
            tokens.insert(episode.messages[0], new, episode.setup.schemas)
        if not tokens.budget:
            return None
        request = Request(
            prompt_ids=tokens.next_prompt,
            max_tokens=tokens.budget,
            stop_ids=tokens.template.stop_ids,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=max(sampling.top_k or 0, 0),
            seed=self._draw.seed(episode.turns),
        )
        completion = await self._draw.generate(request)
        completion.check(request.max_tokens)
        text = tokens.add_reply(completion.ids, completion.logprobs)
        cut_by = tokens.limit if completion.finish_reason == "length" else None
        return Reply(text, len(request.prompt_ids), len(completion.ids), cut_by)


class ChatPolicy:
    tokens = None

    def __init__(self, draw: Draw, api: ChatAPI, template_kwargs: Mapping[str, Any] | None) -> None:
        self._draw, self._api, self._template_kwargs = draw, api, template_kwargs
        self._used = 0

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        draw, sampling = self._draw, self._draw.sampling
        if (room := draw.window - self._used) <= 0:
            return None
        fields = {
            "tools": list(episode.setup.schemas) or None,
            "temperature": sampling.temperature,
            # Providers reject fields that they lack, so these go only where the user set them.
            "top_p": sampling.top_p if sampling.top_p < 1 else None,
            "top_k": max(sampling.top_k or 0, 0) or None,
            "seed": draw.seed(episode.turns),
            "chat_template_kwargs": self._template_kwargs or None,
        }
        # A server may refuse a budget that the context has no room for. Left out, it is the room.
        for budget in (min(sampling.max_tokens, room), None):
            try:
                choice = await self._api.complete(
                    episode.messages, max_completion_tokens=budget, **fields
                )
            except EndpointError as error:
                overflow = error.status in (400, 413) and _TOO_LONG.search(str(error))
                if not overflow or (budget is None and not episode.turns):
                    raise
            else:
                self._used = choice.prompt_tokens + choice.tokens
                full = budget is None or self._used >= draw.window
                limit: TokenLimit = "max_context_window" if full else "max_tokens"
                return Reply(
                    choice.message,
                    choice.prompt_tokens,
                    choice.tokens,
                    limit if choice.finish_reason == "length" else None,
                )
        return None
