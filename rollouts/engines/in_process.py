"""An engine that runs vLLM in this process."""

import asyncio
import importlib.util
import itertools
import os
from typing import Any

from tool_env import workers
from tool_env.chat.vocabulary import load_tokenizer
from tool_env.errors import EngineError, InputError, JobStoppedError, describe, require
from tool_env.rollouts.engines.engine import (
    MAX_EPISODES,
    Capacity,
    Completion,
    Request,
    vllm_sampling,
)
from tool_env.rollouts.engines.weights import adapter_config


def vllm_has_a_device() -> bool:
    if importlib.util.find_spec("vllm") is None:
        return False
    from vllm.platforms import current_platform

    return bool(current_platform.device_type)


class VLLMEngine:
    """`arguments` are vLLM's engine arguments, such as `tensor_parallel_size`.

    `model` may be a LoRA adapter's folder.
    vLLM starts worker processes, so a script needs an `if __name__ == "__main__"` guard.
    """

    def __init__(self, model: str, **arguments: Any) -> None:
        require("vllm", extra="vllm", purpose="running vLLM in the process")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # we have threads by now
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        from vllm import AsyncEngineArgs
        from vllm.v1.engine.async_llm import AsyncLLM

        self._base, self.tokenizer = model, load_tokenizer(model)
        if adapter := adapter_config(model):
            self._base = adapter["base_model_name_or_path"]
            rank = max(8, 1 << (adapter["r"] - 1).bit_length())  # vLLM takes only some sizes
            arguments = {"enable_lora": True, "max_lora_rank": rank} | arguments
        try:
            self._llm = AsyncLLM.from_engine_args(AsyncEngineArgs(model=self._base, **arguments))
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"vLLM cannot start with {model}: {describe(error)}") from error
        self.context_window, self.capacity = limits_of(self._llm.vllm_config)
        self._adapter: Any = None
        self._numbers = itertools.count(1)
        self.use_model(model)

    def use_model(self, model: str) -> None:
        """Sample with the LoRA adapter in this folder, or with none if `model` is the base."""
        from vllm.lora.request import LoRARequest

        if model == self._base:
            self._adapter = None
        elif self._llm.vllm_config.lora_config and adapter_config(model):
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
        (prompt, settings), name = arguments_of(request), str(next(self._numbers))
        try:
            stream = self._llm.generate(prompt, settings, name, lora_request=self._adapter)
            outputs = [one async for one in stream]
        except Exception as error:
            kind = JobStoppedError if self._llm.errored else EngineError
            raise kind(f"vLLM failed: {describe(error)}") from error
        return completion_of(outputs[-1])


def limits_of(vllm_config: Any) -> tuple[int, Capacity]:
    """The context window and the capacity."""
    cache = vllm_config.cache_config
    capacity = Capacity(MAX_EPISODES, cache.kv_cache_size_tokens, cache.block_size)
    return vllm_config.model_config.max_model_len, capacity


def arguments_of(request: Request) -> tuple[Any, Any]:
    """vLLM's prompt and sampling parameters."""
    from vllm.sampling_params import RequestOutputKind, SamplingParams

    return {"prompt_token_ids": list(request.prompt_ids)}, SamplingParams(
        **vllm_sampling(request), detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
    )


def completion_of(output: Any) -> Completion:
    (sample,) = output.outputs
    pairs = zip(sample.token_ids, sample.logprobs, strict=True)
    logprobs = [options[token].logprob for token, options in pairs]
    return Completion(list(sample.token_ids), logprobs, sample.finish_reason)
