"""Attention over sequences of unlike lengths, packed into one row with no padding.

Each sequence keeps its own keys and values, so it can join or leave a batch at no cost to the rest.
"""

from typing import Any

import torch
import transformers

from tool_env.errors import InputError

NAME = "tool_env_packed"
_GROWTH = 128  # tokens of spare room, so that few steps have to copy


class KeyValues:
    """One sequence's keys and values, for its first `length` tokens."""

    def __init__(self, layers: dict[int, torch.Tensor] | None = None, length: int = 0) -> None:
        self.layers = layers or {}  # each is [keys or values, head, token, channel]
        self.length, self.writes = length, 0

    def prefix(self, length: int) -> "KeyValues":
        """The first tokens. They are shared until `extend`, which finds no room and copies them."""
        return KeyValues({n: layer[:, :, :length] for n, layer in self.layers.items()}, length)

    def extend(self, layer: int, new: torch.Tensor) -> torch.Tensor:
        """Store a layer's new keys and values, and return all of them."""
        end, stored = self.length + new.shape[2], self.layers.get(layer)
        if stored is None or stored.shape[2] < end:
            grown = new.new_empty((2, new.shape[1], end + _GROWTH, new.shape[3]))
            if stored is not None:
                grown[:, :, : self.length] = stored[:, :, : self.length]
            stored = self.layers[layer] = grown
        stored[:, :, self.length : end] = new
        self.writes += 1
        return stored[:, :, :end]

    @property
    def bytes(self) -> int:
        return sum(layer.nbytes for layer in self.layers.values())


def _window(config: Any, local_size: int | None = None, **_: Any) -> int | None:
    """What a layer gets in place of its mask. Some models tell only the mask of their window."""
    if local_size and local_size == getattr(config, "attention_chunk_size", None):
        raise InputError("its attention is in chunks")
    return local_size


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    window: int | None,
    *,
    packed: list[tuple[KeyValues, int]],
    scaling: float | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    if any(others.get(name) is not None for name in ("softcap", "s_aux", "block_indices")):
        raise InputError("its attention is sparse, or has soft caps or sinks")
    counts = [count for _, count in packed]
    queries, news = query.split(counts, dim=2), torch.cat([key, value]).split(counts, dim=2)
    outputs = []
    for (cache, _), own, new in zip(packed, queries, news, strict=True):
        stored = cache.extend(module.layer_idx, new)
        outputs.append(_attend_one(own, stored, window or stored.shape[2], scaling))
    return torch.cat(outputs, dim=2).transpose(1, 2), None


def _attend_one(
    query: torch.Tensor, stored: torch.Tensor, window: int, scale: float | None
) -> torch.Tensor:
    """Attention for a sequence's last tokens, each of which sees `window` tokens, itself too."""
    attend = torch.nn.functional.scaled_dot_product_attention
    count, length = query.shape[2], stored.shape[2]
    if count == 1:
        # Heads that share keys are passed as one head's queries: six times faster in bfloat16.
        folded = query.reshape(1, stored.shape[1], -1, query.shape[3])
        keys, values = stored[:, :, -window:].split(1)
        return attend(folded, keys, values, scale=scale).reshape(query.shape)
    visible = torch.ones(count, length, dtype=torch.bool, device=query.device)
    visible = visible.tril(length - count).triu(length - count + 1 - window)
    return attend(query, stored[:1], stored[1:], visible, scale=scale, enable_gqa=True)


transformers.AttentionInterface.register(NAME, _attend)
transformers.AttentionMaskInterface.register(NAME, _window)
