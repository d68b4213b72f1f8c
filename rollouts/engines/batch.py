"""Sample from a transformers model one token at a time, reusing the prefixes it has computed."""

import itertools
import operator
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

from tool_env.errors import InputError
from tool_env.rollouts.engines.attention import KeyValues
from tool_env.rollouts.engines.engine import Completion, Request

PREFIX_BYTES = 2 << 30
_PREFILL_TOKENS = 1024  # for each forward pass


@dataclass(eq=False)
class Sequence:
    request: Request
    ids: list[int]
    cache: KeyValues
    """For all the ids but the last."""
    generator: torch.Generator
    logprobs: list[float] = field(default_factory=list)
    completion: Completion | None = None


class Batcher:
    def __init__(self, model: Any) -> None:
        self._model = model
        config = model.config.get_text_config()
        self._check(config)
        self.context_window: int = config.max_position_embeddings
        rope = getattr(config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":  # beyond this, a batch's longest sequence sets all
            self.context_window = rope["original_max_position_embeddings"]
        stops = model.generation_config.eos_token_id
        self._stop_ids = set(stops if isinstance(stops, list) else [stops])
        self._prefixes: deque[tuple[list[int], KeyValues]] = deque()

    def start(self, request: Request) -> Sequence:
        """Compute what no earlier sequence has of the prompt, short of its last token."""
        ids = list(request.prompt_ids)
        cache = self._longest_prefix(ids[:-1])
        if cache.length < len(ids) - 1:
            while chunk := ids[cache.length : -1][:_PREFILL_TOKENS]:
                self._forward([(cache, chunk)])
            self._remember(ids, cache)
        generator = torch.Generator()
        generator.seed() if request.seed is None else generator.manual_seed(request.seed)
        return Sequence(request, ids, cache, generator)

    def advance(self, sequences: list[Sequence]) -> None:
        """Sample one more token for each sequence. One that ends gets its `completion`."""
        logits = self._forward([(sequence.cache, sequence.ids[-1:]) for sequence in sequences])
        for sequence, logprobs in zip(sequences, logits.log_softmax(-1).cpu(), strict=True):
            request = sequence.request
            token = _sample(logprobs, request, sequence.generator)
            sequence.ids.append(token)
            sequence.logprobs.append(float(logprobs[token]))
            stopped = token in self._stop_ids or token in request.stop_ids
            if stopped or len(sequence.logprobs) == request.max_tokens:
                sampled = sequence.ids[len(request.prompt_ids) :]
                reason: Any = "stop" if stopped else "length"
                sequence.completion = Completion(sampled, sequence.logprobs, reason)
                self._remember(sequence.ids, sequence.cache)

    def forget(self) -> None:
        self._prefixes.clear()

    @torch.inference_mode()
    def _forward(self, inputs: list[tuple[KeyValues, list[int]]]) -> torch.Tensor:
        """The logits that follow each sequence's new ids, which are added to its cache."""
        device = self._model.device
        ids = [token for _, new in inputs for token in new]
        positions = [cache.length + offset for cache, new in inputs for offset in range(len(new))]
        output = self._model(
            input_ids=torch.tensor([ids], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor([len(new) for _, new in inputs], device=device).cumsum(0)
            - 1,
            use_cache=False,
            packed=[(cache, len(new)) for cache, new in inputs],
        )
        for cache, new in inputs:
            cache.length += len(new)
        logits: torch.Tensor = output.logits[0].float()
        return logits

    def _longest_prefix(self, ids: list[int]) -> KeyValues:
        best = KeyValues()
        for known, cache in self._prefixes:
            if known[: best.length + 1] == ids[: best.length + 1]:
                length = sum(itertools.takewhile(bool, map(operator.eq, known, ids)))
                best = cache.prefix(length) if length > best.length else best
        return best

    def _remember(self, ids: list[int], cache: KeyValues) -> None:
        self._prefixes.append((ids[: cache.length], cache.prefix(cache.length)))
        while sum(kept.bytes for _, kept in self._prefixes) > PREFIX_BYTES:
            self._prefixes.popleft()

    def _check(self, config: Any) -> None:
        """Refuse a model that would give wrong log-probabilities in a packed row."""
        try:
            caches = [KeyValues() for _ in range(4)]
            first = self._forward([(caches[0], [1, 2, 3]), (caches[1], [7])])
            second = self._forward([(caches[2], [4, 5, 6]), (caches[3], [7])])
            once_each = caches[0].writes == len(caches[0].layers) == config.num_hidden_layers
            if not once_each or not first[1].allclose(second[1], 0.02, 0.02):
                raise InputError("it has layers other than plain attention")
        except (InputError, AttributeError, RuntimeError, TypeError) as error:
            raise InputError(
                f"the transformers engine cannot batch this model: {error}. Serve it with vLLM."
            ) from None


def _sample(logprobs: torch.Tensor, request: Request, generator: torch.Generator) -> int:
    if request.temperature == 0:
        return int(logprobs.argmax())
    scores: Any = logprobs[None] / request.temperature
    if request.top_k:
        scores = transformers.TopKLogitsWarper(request.top_k)(None, scores)
    if request.top_p < 1:
        scores = transformers.TopPLogitsWarper(request.top_p)(None, scores)
    # One uniform draw: torch.multinomial makes one for each token of the vocabulary.
    cumulative = scores[0].softmax(-1).cumsum(-1, dtype=torch.float64)
    draw = torch.rand((), generator=generator, dtype=torch.float64) * cumulative[-1]
    return int(torch.searchsorted(cumulative, draw, right=True))
