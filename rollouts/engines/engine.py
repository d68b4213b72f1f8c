"""The protocol between the collector and whatever samples the tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast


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


@dataclass(frozen=True, slots=True)
class Completion:
    ids: list[int]
    """As sampled, with the stop token if there was one."""
    logprobs: list[float]
    """One for each id, under the model's own distribution: before temperature, top-p and top-k."""
    finish_reason: Literal["stop", "length"]


class Engine(Protocol):
    model: str
    """The name that trajectories record."""
    tokenizer: "PreTrainedTokenizerFast"
    context_window: int
    concurrency: int
    """How many episodes to keep in flight, unless the user says."""

    async def generate(self, request: Request) -> Completion:
        """Sample one reply. Many calls are in flight at once. A failure raises `EngineError`."""

    async def close(self) -> None:
        """Release connections and caches. The engine can still be used again."""
