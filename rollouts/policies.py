"""Get an episode's replies from an engine: in exact tokens, or through a chat API."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from tool_env.chat import Message
from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.episode import Episode, StopReason
from tool_env.errors import EndpointError
from tool_env.project.config import Sampling
from tool_env.rollouts.engines.engine import Request
from tool_env.rollouts.fleet import Seat
from tool_env.rollouts.tokens import Tokens, check_completion

_TOO_LONG = re.compile(
    r"context.(?:length|window|size|limit)|prompt is too long|input token", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Reply:
    action: str | Message
    context: int = 0
    """How many tokens came before it."""
    tokens: int = 0
    cut_by: StopReason | None = None
    """The limit that cut it short, if one did."""


class Policy(Protocol):
    tokens: Tokens | None

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        """The next reply, given the messages since the last. None if the context has no room."""


@dataclass(frozen=True, slots=True)
class Draw:
    """How one episode is sampled."""

    seat: Seat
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
        self._draw, self._template = draw, template
        self._tokens, self._reply_start = Tokens(prompt.ids), prompt.reply_start
        self.tokens: Tokens | None = self._tokens

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        draw, sampling, tokens = self._draw, self._draw.sampling, self._tokens
        inserted = Prompt([], self._reply_start)
        if tokens.completion_ids:
            first, last_id = episode.messages[0], tokens.completion_ids[-1]
            inserted = self._template.next_prompt(first, new, episode.setup.schemas, last_id)
        if (room := draw.window - len(tokens) - len(inserted.ids)) <= 0:
            return None
        request = Request(
            prompt_ids=tokens.followed_by(inserted.ids),
            max_tokens=min(sampling.max_tokens, room),
            stop_ids=self._template.stop_ids,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=max(sampling.top_k or 0, 0),
            seed=draw.seed(episode.turns),
        )
        completion = await draw.seat.generate(request)
        check_completion(completion, request.max_tokens)
        text = self._template.reply_text(inserted, completion.ids)
        tokens.add_turn(inserted.ids, completion)
        limit: StopReason = "max_context_window" if len(tokens) >= draw.window else "max_tokens"
        return Reply(
            text,
            len(request.prompt_ids),
            len(completion.ids),
            limit if completion.finish_reason == "length" else None,
        )


class ChatPolicy:
    tokens: Tokens | None = None

    def __init__(self, draw: Draw, chat_template_kwargs: Mapping[str, Any] | None) -> None:
        self._draw, self._template_kwargs = draw, chat_template_kwargs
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
                choice = await draw.seat.station.engine.complete(
                    episode.messages, max_completion_tokens=budget, **fields
                )
            except EndpointError as error:
                overflow = error.status in (400, 413) and _TOO_LONG.search(str(error))
                if not overflow or (budget is None and not episode.turns):
                    raise
            else:
                self._used = choice.prompt_tokens + choice.tokens
                full = budget is None or self._used >= draw.window
                limit: StopReason = "max_context_window" if full else "max_tokens"
                return Reply(
                    choice.message,
                    choice.prompt_tokens,
                    choice.tokens,
                    limit if choice.finish_reason == "length" else None,
                )
        return None
