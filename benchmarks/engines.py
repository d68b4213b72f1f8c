"""Real engines with SmolLM2-135M: python engines.py DATA [small] [large] [transformers]

`small` and `large` compare admission with fixed concurrencies on vLLM, by the size of its KV cache.
"""

import asyncio
import dataclasses
import random
import sys
import tempfile
import time
import uuid
from pathlib import Path

import requests
import workload
from prometheus_client.parser import text_string_to_metric_families

from tool_env import Task, ToolUseEnv
from tool_env.chat import ToolCall
from tool_env.rollouts import Collector, Sampling, TransformersEngine, VLLMServer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services import free_port, vllm_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATA, PARTS = sys.argv[1], sys.argv[2:] or ["small", "large", "transformers"]


def uncut(engine):
    """Take a reply that uses up its budget as finished, so that every episode has all its turns."""
    generate = engine.generate

    async def whole(request):
        return dataclasses.replace(await generate(request), finish_reason="stop")

    engine.generate = whole
    return engine


def seconds_for(engine, tasks, group_size, turns, max_tokens, tool_seconds=0, concurrency=None):
    """Every turn calls a tool, whatever the model wrote, and gets about 200 tokens of new text."""

    async def fetch() -> str:
        await asyncio.sleep(tool_seconds)
        return " ".join(one["text"] for one in random.sample(workload.passages(DATA), 4))

    # A new opening keeps one run from using the prefixes of the last.
    prompts = [
        Task([{"role": "user", "content": f"{uuid.uuid4()} Tell me a long story."}])
        for _ in range(tasks)
    ]
    env = ToolUseEnv(prompts, [fetch], parser=lambda *_: [ToolCall("fetch", {})], max_turns=turns)
    with Collector(
        env,
        engine,
        group_size=group_size,
        sampling=Sampling(max_tokens=max_tokens),
        concurrency=concurrency,
    ) as collector:
        started = time.perf_counter()
        assert all(
            len(one.turns) == turns for group in collector.collect() for one in group.trajectories
        )
        return time.perf_counter() - started


def prefilled(url):
    families = text_string_to_metric_families(requests.get(f"{url}/metrics", timeout=10).text)
    values = {one.name: one.value for family in families for one in family.samples}
    return values["vllm:prefix_cache_queries_total"] - values["vllm:prefix_cache_hits_total"]


def compare(name, options, cases):
    with (
        tempfile.TemporaryDirectory() as folder,
        vllm_server(MODEL, free_port(), Path(folder, "log"), *options) as (url, _),
    ):
        engine = uncut(VLLMServer(url))
        seconds_for(engine, 1, 4, 2, 16)
        for tool_seconds, concurrencies in cases.items():
            for concurrency in concurrencies:
                before = prefilled(url)
                seconds = seconds_for(engine, 8, 4, 6, 16, tool_seconds, concurrency)
                print(
                    f"{name} cache, {tool_seconds} s tool, {concurrency or 'default'} at once: {seconds:.1f} s, {prefilled(url) - before:,.0f} tokens prefilled",
                    flush=True,
                )


if __name__ == "__main__":
    if "small" in PARTS:
        compare(
            "small", ["--num-gpu-blocks-override", "128"], {0: [None, 32], 1: [None, 11, 16, 32]}
        )
    if "large" in PARTS:
        compare("large", [], {0: [None, 16, 32], 1: [None, 32]})
    if "transformers" in PARTS:
        local = uncut(TransformersEngine(MODEL))
        seconds_for(local, 1, 2, 2, 4)
        together, alone = (seconds_for(local, 1, 16, 2, 64, concurrency=one) for one in (None, 1))
        print(
            f"transformers, a group of 16: {together:.1f} s together, {alone:.1f} s one at a time"
        )
