"""Choose the engine that a command's options ask for, and say which it is."""

import json
from pathlib import Path
from typing import Any

from tool_env.cli.output import log
from tool_env.errors import InputError
from tool_env.project import Project
from tool_env.rollouts import ChatAPI, TransformersEngine, VLLMEngine, VLLMServer
from tool_env.rollouts.engines.in_process import vllm_has_a_device


def with_model(overrides: list[str] | None, model: str | None) -> list[str]:
    """`--set`, and then `--model`, whose folder is relative to where the command runs."""
    if model is None:
        return overrides or []
    path = str(Path(model).resolve()) if Path(model).is_dir() else model
    return [*(overrides or ()), f"model.path={json.dumps(path)}"]


def choose_engines(
    project: Project, servers: list[str] | None, chat: str | None = None
) -> list[Any]:
    model = project.model
    if servers and chat:
        raise InputError("give --server or --chat, not both")
    if servers:
        return _servers(list(dict.fromkeys(servers)), model)
    if model is None:
        raise InputError("there is no model: set model.path, or give --model or --server")
    if chat:
        log(f"engine: a chat API with {model}. It gives no tokens, so this run is for evaluation.")
        return [ChatAPI(chat, model, options=project.config.model.chat_options)]
    if vllm_has_a_device():
        log(f"engine: vLLM in this process with {model}")
        return [VLLMEngine(model, **project.config.model.vllm)]
    log(f"engine: transformers with {model}")
    return [TransformersEngine(model)]


def _servers(urls: list[str], model: str | None) -> list[Any]:
    servers: list[VLLMServer] = []
    for url in urls:
        server = VLLMServer(url, model, tokenizer=servers[0].tokenizer if servers else None)
        servers.append(server)
        other = (
            "" if model in (None, server.model, server.weights) else f", not model.path ({model})"
        )
        size = server.capacity.kv_tokens
        room = f"a KV cache of {size:,} tokens" if size else "no KV cache size to read"
        log(f"engine: a vLLM server with {server.model}{other}; {room}")
    return servers
