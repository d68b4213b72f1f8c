"""An engine that asks a vLLM server for completions, in token ids."""

import asyncio
import os
import urllib.parse
from typing import TYPE_CHECKING, Any, Literal

import aiohttp
import msgspec
import requests

from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import EngineError, InputError, describe, public_url
from tool_env.rollouts.engines.engine import Completion, Request

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

CONNECT_SECONDS = 4
REPLY_SECONDS = 3600
PAUSES = (0.1, 1.0, 4.0)  # before each retry of a turn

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


class _Served(msgspec.Struct):
    id: str
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None


class _Models(msgspec.Struct):
    data: list[_Served]


class _TransientError(EngineError):
    """A failure that may pass."""


class VLLMServer:
    """A running vLLM server. It is reached, and its tokenizer compared with ours, at once.

    `model` picks among the served models, and gives the tokenizer unless `tokenizer` does. With
    neither, the tokenizer is that of the served model.
    """

    concurrency = 256

    def __init__(
        self,
        url: str,
        model: str | None = None,
        *,
        tokenizer: "str | os.PathLike[str] | PreTrainedTokenizerFast | None" = None,
    ) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        self._name = public_url(self._url)
        served, base = self._served(model)
        self.model = served.id
        if base.max_model_len is None:
            raise InputError(f"{self._name} gives no max_model_len, so it is not a vLLM server")
        self.context_window = base.max_model_len
        if tokenizer is None:
            tokenizer = (base.root or base.id) if model in (None, served.id) else model
        if isinstance(tokenizer, str | os.PathLike):
            tokenizer = load_tokenizer(tokenizer)
        self.tokenizer = tokenizer
        self._same_tokenizer = self._compare_tokenizers()
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}

    async def generate(self, request: Request) -> Completion:
        body = msgspec.json.encode(
            {
                "model": self.model,
                "prompt": request.prompt_ids,
                "max_tokens": request.max_tokens,
                "stop_token_ids": request.stop_ids,
                "seed": request.seed,
                "return_token_ids": True,
                "logprobs": 0,
                # vLLM fills any of these that is left out from the model's generation config.
                "temperature": request.temperature,
                "top_p": request.top_p,
                "top_k": request.top_k,
                "min_p": 0.0,
                "repetition_penalty": 1.0,
                "presence_penalty": 0.0,
                "frequency_penalty": 0.0,
            }
        )
        pauses = iter(PAUSES)
        while True:
            try:
                return await self._complete(body)
            except _TransientError as error:
                if (pause := next(pauses, None)) is None:
                    raise EngineError(str(error)) from error
            await asyncio.sleep(pause)

    async def close(self) -> None:
        if session := self._sessions.pop(asyncio.get_running_loop(), None):
            await session.close()

    async def _complete(self, body: bytes) -> Completion:
        try:
            async with self._session().post(f"{self._url}/v1/completions", data=body) as response:
                status, data = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _TransientError(f"{self._name}: {describe(error)}") from error
        if status != 200:
            kind = _TransientError if status >= 500 or status in (408, 429) else EngineError
            raise kind(f"{self._name} answered {status}: {data[:300].decode(errors='replace')}")
        try:
            (choice,) = msgspec.json.decode(data, type=_Reply).choices
        except msgspec.DecodeError as error:
            raise _TransientError(
                f"{self._name} gave no ids with log-probabilities: {error}"
            ) from None
        if choice.finish_reason != "stop" and choice.finish_reason != "length":
            raise _TransientError(f"{self._name} ended the reply with {choice.finish_reason!r}")
        if not self._same_tokenizer:
            self._compare_text(choice)
        return Completion(choice.token_ids, choice.logprobs.token_logprobs, choice.finish_reason)

    def _session(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            self._sessions[loop] = aiohttp.ClientSession(
                # The collector limits the requests. vLLM closes a connection that idles for 5 s.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
                timeout=aiohttp.ClientTimeout(total=REPLY_SECONDS),
                headers={"Content-Type": "application/json"},
            )
        return self._sessions[loop]

    def _ask(self, method: str, path: str, body: Any = None) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False  # take the route that aiohttp will: no proxy
            return session.request(method, self._url + path, json=body, timeout=CONNECT_SECONDS)

    def _served(self, model: str | None) -> tuple[_Served, _Served]:
        """The model to sample from, and the one under it if it is an adapter."""
        try:
            response = self._ask("GET", "/v1/models")
            response.raise_for_status()
            served = msgspec.json.decode(response.content, type=_Models).data
        except (requests.RequestException, msgspec.DecodeError) as error:
            refusal = getattr(error, "response", None)
            cause = type(error).__name__ if refusal is None else f"HTTP {refusal.status_code}"
            port = urllib.parse.urlsplit(self._name).netloc.rpartition(":")[2]
            raise InputError(
                f"no vLLM server answers at {self._name} ({cause}). Start one with: vllm serve "
                f"{model or 'MODEL'} --host 127.0.0.1 --port {port if port.isdigit() else 8000}"
            ) from None
        bases = [one for one in served if one.parent is None]
        named = [one for one in served if model in (one.id, one.root)] if model else []
        if not named and len({one.root for one in bases}) != 1:
            names = ", ".join(one.id for one in served) or "no model"
            raise InputError(f"{self._name} serves {names}. Name the one to use.")
        chosen = (named or bases)[0]
        return chosen, next((one for one in bases if one.id == chosen.parent), chosen)

    def _compare_tokenizers(self) -> bool:
        """True if the server tokenizes as we do, or False if it cannot be asked."""
        text = _SAMPLE_TEXT + "".join(list(self.tokenizer.get_added_vocab())[:64])
        body = {"model": self.model, "prompt": text, "add_special_tokens": False}
        try:
            theirs = self._ask("POST", "/tokenize", body).json()["tokens"]
        except (requests.RequestException, KeyError, TypeError):
            return False
        if theirs != self.tokenizer.encode(text, add_special_tokens=False):
            raise self._other_tokenizer()
        return True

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
