"""An episode's tokens. They are only ever appended, and sampled ids stay as they were sampled."""

import math
from collections.abc import Sequence

from tool_env.errors import EngineError
from tool_env.rollouts.engines.engine import Completion


class Tokens:
    def __init__(self, prompt_ids: Sequence[int]) -> None:
        self.prompt_ids = list(prompt_ids)
        self.completion_ids: list[int] = []
        self.loss_mask: list[int] = []
        self.logprobs: list[float] = []

    def __len__(self) -> int:
        return len(self.prompt_ids) + len(self.completion_ids)

    def followed_by(self, inserted: list[int]) -> list[int]:
        """The next prompt."""
        return [*self.prompt_ids, *self.completion_ids, *inserted]

    def add_turn(self, inserted: list[int], completion: Completion) -> None:
        """Add what we inserted before a reply, then the reply.

        They are added together, so that however the episode ends, its last token is a sampled one.
        """
        self.completion_ids += inserted + completion.ids
        self.loss_mask += [0] * len(inserted) + [1] * len(completion.ids)
        self.logprobs += [0.0] * len(inserted) + completion.logprobs


def check_completion(completion: Completion, max_tokens: int) -> None:
    """Refuse a completion that cannot be an exact record of what was sampled."""
    ids, logprobs = completion.ids, completion.logprobs
    if not ids or len(ids) != len(logprobs):
        raise EngineError(f"the engine gave {len(ids)} ids and {len(logprobs)} log-probabilities")
    if len(ids) > max_tokens:
        raise EngineError(f"the engine gave {len(ids)} ids for a budget of {max_tokens}")
    if completion.finish_reason not in ("stop", "length"):
        raise EngineError(f"the engine ended the reply with {completion.finish_reason!r}")
    if not math.isfinite(sum(logprobs)):
        raise EngineError("the engine gave a log-probability that is not finite")
