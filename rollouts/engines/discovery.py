"""Ask a vLLM server what it serves, how much room it has, and how it tokenizes."""

import urllib.parse
from dataclasses import dataclass
from typing import Any

import msgspec
import requests
from prometheus_client.parser import text_string_to_metric_families

from tool_env.errors import InputError, public_url
from tool_env.keys import json_headers
from tool_env.rollouts.engines.engine import MAX_EPISODES, Capacity

CONNECT_SECONDS = 4


class Served(msgspec.Struct):
    id: str
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None

    @property
    def weights(self) -> str:
        return self.root or self.id


class Models(msgspec.Struct):
    data: list[Served]


@dataclass(frozen=True)
class Discovery:
    url: str
    api_key_env: str

    def served(self, model: str | None) -> tuple[Served, Served]:
        """The model to sample from, and the one under it if it is an adapter."""
        name = public_url(self.url)
        try:
            response = self._ask("GET", "/v1/models")
            response.raise_for_status()
            served = msgspec.json.decode(response.content, type=Models).data
        except (requests.RequestException, msgspec.DecodeError) as error:
            refusal = getattr(error, "response", None)
            if refusal is not None and refusal.status_code in (401, 403):
                raise InputError(f"{name} needs its API key in {self.api_key_env}") from None
            cause = type(error).__name__ if refusal is None else f"HTTP {refusal.status_code}"
            port = urllib.parse.urlsplit(name).netloc.rpartition(":")[2]
            raise InputError(
                f"no vLLM server answers at {name} ({cause}). Start one with: vllm serve "
                f"{model or 'MODEL'} --host 127.0.0.1 --port {port if port.isdigit() else 8000}"
            ) from None
        bases = [one for one in served if one.parent is None]
        named = [one for one in served if model in (one.id, one.root)] if model else []
        if not named and len({one.root for one in bases}) != 1:
            names = ", ".join(one.id for one in served) or "no model"
            raise InputError(f"{name} serves {names}. Name the one to use.")
        chosen = (named or bases)[0]
        return chosen, next((one for one in bases if one.id == chosen.parent), chosen)

    def capacity(self) -> Capacity:
        try:
            lines = self._ask("GET", "/metrics").text.splitlines()
            info = "\n".join(line for line in lines if line.startswith("vllm:cache_config_info"))
            # With data parallelism, there is one line for each engine.
            families = text_string_to_metric_families(info)
            caches = [one.labels for family in families for one in family.samples]
            block = int(caches[0]["block_size"])
            sizes = [
                int(size)
                if (size := one.get("kv_cache_size_tokens", "")).isdigit()
                else int(one["num_gpu_blocks"]) * block
                for one in caches
            ]
        except (requests.RequestException, LookupError, ValueError):  # a proxy may hide /metrics
            return Capacity()
        return Capacity(MAX_EPISODES, sum(sizes), block)

    def tokens(self, model: str, text: str) -> list[int] | None:
        """The server's ids for `text`, or None if it cannot be asked."""
        body = {"model": model, "prompt": text, "add_special_tokens": False}
        try:
            return list(self._ask("POST", "/tokenize", body).json()["tokens"])
        except (requests.RequestException, KeyError, TypeError):
            return None

    def _ask(self, method: str, path: str, body: Any = None) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False  # take the route that aiohttp will: no proxy
            headers = json_headers(self.api_key_env)
            return session.request(
                method, self.url + path, json=body, headers=headers, timeout=CONNECT_SECONDS
            )
