"""An engine that runs a transformers model in this process, batching whatever is in flight."""

from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import require
from tool_env.rollouts.engines.engine import Capacity
from tool_env.rollouts.engines.stepped import SteppedEngine, Stepper


class TransformersEngine(SteppedEngine):
    """Needs no server or GPU. `model` may be a LoRA adapter's folder."""

    capacity = Capacity(episodes=32)

    def __init__(self, model: str, *, device: str | None = None, dtype: str | None = None) -> None:
        require("torch", extra="local", purpose="running a model without --server")
        self.tokenizer = load_tokenizer(model)
        self._placement = device, dtype
        super().__init__(self._load(model))

    def use_model(self, model: str) -> None:
        """Load other weights."""
        self._stepper = self._load(model)

    def _load(self, model: str) -> Stepper:
        from tool_env.rollouts.engines import attention, batch, weights

        loaded = weights.load_model(model, *self._placement)
        loaded.set_attn_implementation(attention.NAME)
        batcher = batch.Batcher(loaded)
        self.model, self.context_window = model, batcher.context_window
        return batcher
