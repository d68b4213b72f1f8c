"""An OpenAI-compatible chat endpoint, asked with patience for its rate limits."""

import asyncio
import random
import re
import time
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tool_env.chat.messages import Message, as_json, as_message
from tool_env.errors import EndpointError, InputError, describe, public_url
from tool_env.keys import json_headers, without_key
from tool_env.retry import retry_after

PAUSES = (0.5, 2.0, 8.0)  # before each retry of a failure
RATE_LIMIT_SECONDS = 600.0  # how long one request waits out 429s


@dataclass(frozen=True, slots=True)
class Choice:
    message: Message
    finish_reason: str | None
    tokens: int
    """How many were sampled, or 0 if the provider does not say."""
    prompt_tokens: int


@dataclass
class ChatEndpoint:
    url: str
    """The base address, such as https://api.openai.com/v1."""
    model: str
    api_key_env: str = "OPENAI_API_KEY"
    options: Mapping[str, Any] = field(default_factory=dict)
    timeout: float | None = 600
    _opens: float = field(default=0.0, init=False)

    def __post_init__(self) -> None:
        address = urllib.parse.urlsplit(self.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise InputError(
                f"an endpoint is like http://127.0.0.1:8000/v1, not {public_url(self.url)!r}"
            )
        path = address.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.url = address._replace(path=f"{path}/chat/completions").geturl()

    async def complete(self, messages: Sequence[Message], **fields: Any) -> Choice:
        """One reply. A field that is None is left out of the request."""
        fields = {"model": self.model, "messages": messages, **fields, **self.options}
        body = msgspec.json.encode(
            {key: value for key, value in fields.items() if value is not None}
        )
        pauses, started = iter(PAUSES), time.monotonic()
        while True:
            while (wait := self._opens - time.monotonic()) > 0:
                await asyncio.sleep(wait * random.uniform(1, 1.25))  # not everyone at once
            status, text, asked = await self._post(body)
            if status == 200 and (choice := _read(text)):
                return choice
            waited = time.monotonic() - started
            pause = asked or min(30, max(PAUSES[0], waited / 2))
            if (
                status == 429
                and "insufficient_quota" not in text
                and waited + pause < RATE_LIMIT_SECONDS
            ):
                self._opens = max(self._opens, time.monotonic() + pause)  # this holds every request
            elif (status >= 500 or status in (0, 200, 408)) and (
                left := next(pauses, None)
            ) is not None:
                await asyncio.sleep(min(asked or left, 60))
            else:
                answer = f"answered {status}" if status else "gave no answer"
                raise EndpointError(f"{public_url(self.url)} {answer}: {text:.300}", status)

    async def _post(self, body: bytes) -> tuple[int, str, float | None]:
        """The status, or 0 if there is none, the text, and any pause that the server asks for."""
        import aiohttp

        headers = json_headers(self.api_key_env)
        timeout = aiohttp.ClientTimeout(total=self.timeout)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
                session.post(self.url, data=body, headers=headers) as response,
            ):
                status, text = response.status, await response.text(errors="replace")
                asked = retry_after(response.headers)
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, describe(error).replace(self.url, public_url(self.url)), None
        return status, text if status == 200 else without_key(text, self.api_key_env), asked


def quoted(text: str) -> str:
    """Text as a JSON string in which nothing can be a control token of a model's chat format."""
    return re.sub(r"[<>\[\]]", lambda match: f"\\u{ord(match[0]):04x}", as_json(text))


def _read(text: str) -> Choice | None:
    try:
        reply = msgspec.json.decode(text)
        choice = reply["choices"][0]
        message = as_message({"role": "assistant", **choice["message"]})
        usage = reply.get("usage") or {}
        counts = [int(usage.get(key) or 0) for key in ("completion_tokens", "prompt_tokens")]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    reason = choice.get("finish_reason")
    return None if reason in ("abort", "error") else Choice(message, reason, *counts)
