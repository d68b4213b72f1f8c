"""An engine that runs vLLM in this process."""

import asyncio
import importlib.util
import itertools
import os
from pathlib import Path
from typing import Any

from tool_env import workers
from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import EngineError, InputError, JobStoppedError, describe, require
from tool_env.rollouts.engines.engine import Capacity, Completion, Request, vllm_sampling
from tool_env.rollouts.engines.server import MAX_EPISODES


def vllm_has_a_device() -> bool:
    if importlib.util.find_spec("vllm") is None:
        return False
    from vllm.platforms import current_platform

    return bool(current_platform.device_type)


class VLLMEngine:
    """`arguments` are vLLM's engine arguments, such as `tensor_parallel_size`.

    vLLM starts worker processes, so a script needs an `if __name__ == "__main__"` guard.
    """

    def __init__(self, model: str, **arguments: Any) -> None:
        require("vllm", extra="vllm", purpose="running vLLM in the process")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # we have threads by now
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        from vllm import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        self.model = self._base = model
        self.tokenizer = load_tokenizer(model)
        try:
            self._llm = AsyncLLM.from_engine_args(AsyncEngineArgs(model=model, **arguments))
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"vLLM cannot start with {model}: {describe(error)}") from error
        config = self._llm.vllm_config
        self.context_window: int = config.model_config.max_model_len
        cache = config.cache_config
        self.capacity = Capacity(MAX_EPISODES, cache.kv_cache_size_tokens, cache.block_size)
        self._adapter: Any = None
        self._numbers = itertools.count(1)

    def use_model(self, model: str) -> None:
        """Sample with the LoRA adapter in this folder, or with none if `model` is the base."""
        from vllm.lora.request import LoRARequest

        if model == self._base:
            self._adapter = None
        elif self._llm.vllm_config.lora_config and Path(model, "adapter_config.json").is_file():
            # vLLM knows an adapter by its number, and its cached prefixes by its name.
            number = next(self._numbers)
            self._adapter = LoRARequest(f"{model}#{number}", number, model)
        else:
            raise InputError(f"{model}: this needs enable_lora=True and a LoRA adapter's folder")
        self.model = model

    async def generate(self, request: Request) -> Completion:
        # vLLM stays with the first loop that uses it, so it gets the one that lasts.
        job = asyncio.run_coroutine_threadsafe(self._generate(request), workers.background_loop())
        return await asyncio.wrap_future(job)

    async def close(self) -> None:
        pass

    def shutdown(self) -> None:
        """Stop vLLM and free its memory, for good."""
        self._llm.shutdown()

    async def _generate(self, request: Request) -> Completion:
        from vllm import SamplingParams
        from vllm.sampling_params import RequestOutputKind

        settings = SamplingParams(
            **vllm_sampling(request), detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
        )
        prompt, name = {"prompt_token_ids": list(request.prompt_ids)}, str(next(self._numbers))
        try:
            outputs = [
                one
                async for one in self._llm.generate(
                    prompt, settings, name, lora_request=self._adapter
                )
            ]
        except Exception as error:
            kind = JobStoppedError if self._llm.errored else EngineError
            raise kind(f"vLLM failed: {describe(error)}") from error
        (sample,) = outputs[-1].outputs
        pairs = zip(sample.token_ids, sample.logprobs, strict=True)
        logprobs = [options[token].logprob for token, options in pairs]
        return Completion(list(sample.token_ids), logprobs, sample.finish_reason)
