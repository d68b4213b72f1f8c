"""Engines that sample from a trainer's present weights: through its vLLM, or from its model."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from tool_env.errors import InputError
from tool_env.rollouts.engines import Completion, Request, TransformersEngine, VLLMServer, attention
from tool_env.rollouts.engines.batch import Batcher
from tool_env.rollouts.engines.in_process import arguments_of, completion_of, limits_of
from tool_env.rollouts.engines.stepped import SteppedEngine


def engine_of(trainer: Any) -> "OwnModel | Colocated | Served":
    """Each is for use inside its `sampling()`."""
    if not trainer.use_vllm:
        return OwnModel(trainer)
    return Served(trainer) if trainer.vllm_mode == "server" else Colocated(trainer)


class OwnModel(SteppedEngine):
    capacity = TransformersEngine.capacity

    def __init__(self, trainer: Any) -> None:
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise InputError("with FSDP or DeepSpeed, episodes need GRPOConfig(use_vllm=True)")
        self._whole = trainer.accelerator.unwrap_model(trainer.model)
        self._base = getattr(self._whole, "get_base_model", lambda: self._whole)()
        self.model, self.tokenizer = self._base.name_or_path, trainer.processing_class
        with self.sampling():
            super().__init__(batcher := Batcher(self._base))
        self.context_window = batcher.context_window

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        training, own = self._whole.training, self._base.config._attn_implementation
        self._whole.eval()
        self._base.set_attn_implementation(attention.NAME)
        try:
            yield
        finally:
            self._base.set_attn_implementation(own)
            self._whole.train(training)


class Served(VLLMServer):
    """TRL's own requests are collective and wait for the whole batch, so we make ours."""

    def __init__(self, trainer: Any) -> None:
        args, self._generation = trainer.args, trainer.vllm_generation
        url = args.vllm_server_base_url or f"{args.vllm_server_host}:{args.vllm_server_port}"
        super().__init__(url, tokenizer=trainer.processing_class)
        self._accelerator = trainer.accelerator

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        self._accelerator.wait_for_everyone()  # the first process sends the weights
        if self._generation.lora_name:
            self.use_model(self._generation.lora_name)
        yield


class Colocated(SteppedEngine):
    def __init__(self, trainer: Any) -> None:
        if trainer.args.vllm_tensor_parallel_size > 1:
            raise InputError('`vllm_tensor_parallel_size` over 1 needs vllm_mode="server"')
        self._generation = trainer.vllm_generation
        llm = self._generation.llm.llm_engine
        super().__init__(_VLLMStepper(llm, trainer.accelerator.device))
        self.model, self.tokenizer = llm.model_config.model, trainer.processing_class
        self.context_window, self.capacity = limits_of(llm.vllm_config)

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        self._generation.generate([], None, 1)  # this wakes an engine that is in sleep mode
        yield


@dataclass
class _Sequence:
    completion: Completion | None = None


class _VLLMStepper:
    def __init__(self, llm: Any, device: torch.device) -> None:
        self._llm, self._names = llm, map("tool-env-{}".format, itertools.count())
        self._gpu = device if device.type == "cuda" else -1
        self._running: dict[str, _Sequence] = {}

    def start(self, request: Request) -> _Sequence:
        self._llm.add_request(name := next(self._names), *arguments_of(request))
        return self._running.setdefault(name, _Sequence())

    def advance(self, sequences: list[_Sequence]) -> None:
        with torch.cuda.device(self._gpu):  # each thread has a current device of its own
            for output in self._llm.step():
                if output.finished:
                    self._running.pop(output.request_id).completion = completion_of(output)

    def forget(self) -> None:
        self._llm.abort_request(list(self._running))
        self._running.clear()
