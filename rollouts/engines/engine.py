"""The protocol between the collector and whatever samples the tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, runtime_checkable

from tool_env.errors import EngineError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

MAX_EPISODES = 1024  # in flight on one engine, however much room its KV cache has


@dataclass(frozen=True, slots=True)
class Request:
    prompt_ids: Sequence[int]
    max_tokens: int
    stop_ids: Sequence[int]
    """Tokens that end the reply, besides those in the model's generation config."""
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    """0 is off."""
    seed: int | None = None


def vllm_sampling(request: Request) -> dict[str, Any]:
    """A request in vLLM's terms. A value left out would come from the model's generation config."""
    return {
        "max_tokens": request.max_tokens,
        "stop_token_ids": list(request.stop_ids),
        "seed": request.seed,
        "logprobs": 0,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }


@dataclass(frozen=True, slots=True)
class Completion:
    ids: list[int]
    """As sampled, with the stop token if there was one."""
    logprobs: list[float]
    """One for each id, under the model's own distribution: before temperature, top-p and top-k."""
    finish_reason: Literal["stop", "length"]

    def check(self, max_tokens: int) -> None:
        """Refuse what cannot be an exact record of what was sampled."""
        count = len(self.ids)
        if not count or count != len(self.logprobs):
            raise EngineError(
                f"the engine gave {count} ids and {len(self.logprobs)} log-probabilities"
            )
        if count > max_tokens:
            raise EngineError(f"the engine gave {count} ids for a budget of {max_tokens}")
        if self.finish_reason not in ("stop", "length"):
            raise EngineError(f"the engine ended the reply with {self.finish_reason!r}")
        if not math.isfinite(sum(self.logprobs)):
            raise EngineError("the engine gave a log-probability that is not finite")


@dataclass(frozen=True, slots=True)
class Capacity:
    """How much an engine can usefully have in flight."""

    episodes: int = 256
    kv_tokens: int | None = None
    block_tokens: int = 0
    """The unit in which the KV cache is given out."""


class Engine(Protocol):
    model: str
    """The name that trajectories record."""
    tokenizer: "PreTrainedTokenizerFast"
    context_window: int
    capacity: Capacity

    async def generate(self, request: Request) -> Completion:
        """Sample one reply. Many calls are in flight at once. A failure raises `EngineError`."""

    async def close(self) -> None:
        """Release connections and caches. The engine can still be used again."""


def weights_of(engine: Any) -> str:
    """The folder or Hub name of an engine's model, which a server may serve under another name."""
    return str(getattr(engine, "weights", engine.model))


@runtime_checkable
class Remote(Protocol):
    """An engine that can stall, go down and come back."""

    async def is_up(self) -> bool: ...


@runtime_checkable
class Switchable(Protocol):
    def use_model(self, model: str) -> None:
        """Sample from another model or LoRA adapter, which has the same tokenizer."""
