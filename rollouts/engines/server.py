"""An engine that asks a vLLM server for completions, in token ids."""

import asyncio
import contextlib
import os
import resource
from typing import TYPE_CHECKING, Any, Literal

import aiohttp
import msgspec

from tool_env.chat.vocabulary import as_tokenizer
from tool_env.errors import EngineError, InputError, TransientEngineError, describe, public_url
from tool_env.keys import json_headers, without_key
from tool_env.rollouts.engines.discovery import CONNECT_SECONDS, Discovery, Models
from tool_env.rollouts.engines.engine import Completion, Request, vllm_sampling

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

_SAMPLE_TEXT = "Naïve tokenizers split 1,234.5 — and 東京 — in\n\n  their own ways."


class _Logprobs(msgspec.Struct):
    token_logprobs: list[float]


class _Choice(msgspec.Struct):
    token_ids: list[int]
    logprobs: _Logprobs
    finish_reason: Literal["stop", "length", "abort", "error"]
    text: str = ""


class _Reply(msgspec.Struct):
    choices: tuple[_Choice]


class VLLMServer:
    """A running vLLM server. It is reached, and its tokenizer compared with ours, at once.

    `model` picks among the served models, and gives the tokenizer unless `tokenizer` does. With
    neither, the tokenizer is that of the served model.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        tokenizer: "str | os.PathLike[str] | PreTrainedTokenizerFast | None" = None,
        api_key_env: str = "VLLM_API_KEY",
    ) -> None:
        self._api_key_env = api_key_env
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        self._name, self._discovery = public_url(self.url), Discovery(self.url, api_key_env)
        served, base = self._discovery.served(model)
        self.model, self.weights = served.id, served.weights
        if base.max_model_len is None:
            raise InputError(f"{self._name} gives no max_model_len, so it is not a vLLM server")
        self.context_window = base.max_model_len
        if tokenizer is None:
            # A bare served name, or an adapter's, is not one that a tokenizer can be loaded by.
            alias = model == served.id and ("/" not in model or served is not base)
            tokenizer = base.weights if model is None or alias else model
        self.tokenizer = as_tokenizer(tokenizer)
        self._same_tokenizer = self._compare_tokenizers()
        self.capacity = self._discovery.capacity()
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    async def generate(self, request: Request) -> Completion:
        fields = {"model": self.model, "prompt": request.prompt_ids, "return_token_ids": True}
        return await self._complete(msgspec.json.encode(fields | vllm_sampling(request)))

    async def is_up(self) -> bool:
        """Whether it answers, and still with our model."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                async with self._session().get(f"{self.url}/v1/models") as response:
                    served = msgspec.json.decode(await response.read(), type=Models).data
                async with self._session().get(f"{self.url}/health") as response:
                    healthy = response.status < 500
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError):
            return False
        return healthy and (self.model, self.weights) in [(one.id, one.weights) for one in served]

    def use_model(self, model: str) -> None:
        """Sample from another model or LoRA adapter that the server has."""
        served, _ = self._discovery.served(model)
        if model not in (served.id, served.root):
            raise InputError(f"{self._name} does not serve {model}. Load it there first.")
        self.model, self.weights = served.id, served.weights

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sessions": {}}

    async def close(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

    async def _complete(self, body: bytes) -> Completion:
        try:
            async with self._session().post(f"{self.url}/v1/completions", data=body) as response:
                status, data = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientEngineError(f"{self._name}: {describe(error)}") from error
        if status != 200:
            kind = TransientEngineError if status >= 500 or status in (408, 429) else EngineError
            text = without_key(data.decode(errors="replace"), self._api_key_env)
            raise kind(f"{self._name} answered {status}: {text:.300}")
        try:
            (choice,) = msgspec.json.decode(data, type=_Reply).choices
        except msgspec.DecodeError as error:
            raise TransientEngineError(
                f"{self._name} gave no ids with log-probabilities: {error}"
            ) from None
        if choice.finish_reason != "stop" and choice.finish_reason != "length":
            raise TransientEngineError(
                f"{self._name} ended the reply with {choice.finish_reason!r}"
            )
        if not self._same_tokenizer:
            self._compare_text(choice)
        return Completion(choice.token_ids, choice.logprobs.token_logprobs, choice.finish_reason)

    def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            self._sessions[loop] = aiohttp.ClientSession(
                # vLLM closes a connection that idles for 5 s.
                connector=aiohttp.TCPConnector(limit=_spare_files(), keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
                headers=json_headers(self._api_key_env),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[loop]

    def _compare_tokenizers(self) -> bool:
        """True if the server tokenizes as we do, or False if it cannot be asked."""
        text = _SAMPLE_TEXT + "".join(list(self.tokenizer.get_added_vocab())[:64])
        theirs = self._discovery.tokens(self.model, text)
        if theirs not in (None, self.tokenizer.encode(text, add_special_tokens=False)):
            raise self._other_tokenizer()
        return theirs is not None

    def _compare_text(self, choice: _Choice) -> None:
        """Behind a proxy that hides /tokenize, the text of each reply shows the tokenizer."""
        ours = self.tokenizer.decode(choice.token_ids, skip_special_tokens=True)
        # The server leaves out a stop token, and a character that was cut in two.
        theirs = "".join(choice.text.replace("\ufffd", "").split())
        if not "".join(str(ours).replace("\ufffd", "").split()).startswith(theirs):
            raise self._other_tokenizer()

    def _other_tokenizer(self) -> InputError:
        return InputError(
            f"{self._name} serves {self.model}, whose tokenizer is not that of "
            f"{self.tokenizer.name_or_path}. Set model.path, or --model, to the served model."
        )


def _spare_files() -> int:
    """How many connections one server may have. The limit on open files is often only 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := min(hard, 65536) if hard >= 0 else 65536):
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(0, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
