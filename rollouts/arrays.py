"""Trajectories as padded arrays, for a trainer."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from tool_env.rollouts.trajectory import Trajectory


def to_arrays(trajectories: Iterable["Trajectory"], pad_id: int = 0) -> dict[str, Any]:
    """One row for each episode, padded on the right.

    `loss_mask` and `logprobs` line up with `input_ids`: each describes the token at its own place.
    An unscored episode has no token in the loss, an advantage of 0 and a reward of NaN.
    """
    episodes = list(trajectories)
    tokens = [one.tokens() for one in episodes]
    shape = (
        len(episodes),
        max((len(prompt) + len(rest) for prompt, rest, _, _ in tokens), default=0),
    )
    input_ids = numpy.full(shape, pad_id, numpy.int64)
    attention_mask, loss_mask = numpy.zeros(shape, numpy.int64), numpy.zeros(shape, numpy.int64)
    logprobs = numpy.zeros(shape, numpy.float32)
    for row, (prompt, completion, mask, values) in enumerate(tokens):
        start, end = len(prompt), len(prompt) + len(completion)
        input_ids[row, :end], attention_mask[row, :end] = prompt + completion, 1
        logprobs[row, start:end] = values
        if episodes[row].reward is not None:
            loss_mask[row, start:end] = mask
    return {
        "input_ids": input_ids,
        "attention_mask": attention_mask,
        "loss_mask": loss_mask,
        "logprobs": logprobs,
        "advantages": numpy.array([one.advantage or 0.0 for one in episodes], numpy.float32),
        "rewards": numpy.array([one.reward for one in episodes], numpy.float32),
    }
