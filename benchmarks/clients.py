"""One client on the rollout workload: python clients.py NAME DATA URL TASKS TURNS IN_FLIGHT

It prints its CPU seconds and wall seconds after start-up, and its peak memory in MB.
"""

import asyncio
import json
import os
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

import workload

NAME, DATA, URL = sys.argv[1:4]
TASKS, TURNS, IN_FLIGHT = map(int, sys.argv[4:7])
TOKENIZER = f"{DATA}/qwen3-tokenizer"
SLOW_TOOL = bool(os.environ.get("SLOW_TOOL"))
CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
PROJECT_CODE = f'''
import time, workload
from tool_env import tool

@tool
def search(query: str):
    """{workload.DESCRIPTION}"""
    if {SLOW_TOOL}:
        time.sleep(workload.heavy_tailed(0.1))
    return workload.search({DATA!r}, query)
'''
marks = []


def mark():
    marks.append((time.process_time(), time.perf_counter()))


def ours():
    """The whole command: checks on arguments, timeouts, `accuracy`, the run folder, the summary."""
    from tool_env.cli import app
    from tool_env.rollouts.writer import RunWriter

    begin = RunWriter.begin
    RunWriter.begin = lambda *given: mark() or begin(*given)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = (
            {
                "messages": workload.prompt(n),
                "rewards": ["accuracy"],
                "metadata": {"expected_answer": "1900"},
            }
            for n in range(TASKS)
        )
        (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (folder / "env.py").write_text(PROJECT_CODE)
        config = {
            "data": {"group_size": workload.GROUP_SIZE},
            "rollout": {"max_turns": TURNS, "concurrency": IN_FLIGHT},
        }
        (folder / "config.yml").write_text(json.dumps(config))
        arguments = [
            "rollout",
            scratch,
            "--out",
            f"{scratch}/run",
            "--server",
            URL,
            "--model",
            str(TURNS),
        ]
        assert not app(arguments, standalone_mode=False)
        mark()


def respond(text):
    """The result of the call in a reply, or None if it has none."""
    call = CALL.search(text)
    return call and json.dumps(
        workload.search(DATA, **json.loads(call[1])["arguments"]), ensure_ascii=False
    )


async def by_hand(lockstep=False):
    """The loop that people write: `AsyncOpenAI`, and the chat template again at each turn."""
    from openai import AsyncOpenAI
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast.from_pretrained(TOKENIZER)
    client = AsyncOpenAI(base_url=f"{URL}/v1", api_key="none")

    async def turn(messages):
        ids = tokenizer.apply_chat_template(
            messages, tools=[workload.SCHEMA], add_generation_prompt=True, return_dict=False
        )
        reply = await client.completions.create(
            model=str(TURNS), prompt=ids, logprobs=0, max_tokens=2048
        )
        messages.append({"role": "assistant", "content": reply.choices[0].text})

    async def use_tool(messages):
        if result := respond(messages[-1]["content"]):
            messages.append({"role": "tool", "content": result})
            if SLOW_TOOL:
                await asyncio.sleep(workload.heavy_tailed(0.1))

    async def episode(messages):
        for _ in range(TURNS):
            await turn(messages)
            await use_tool(messages)

    episodes = [workload.prompt(n) for n in range(TASKS) for _ in range(workload.GROUP_SIZE)]
    mark()
    for start in range(0, len(episodes), IN_FLIGHT):
        for step in [turn, use_tool] * TURNS if lockstep else [episode]:
            await asyncio.gather(*map(step, episodes[start : start + IN_FLIGHT]))
    mark()
    assert all("Final Answer" in messages[-1]["content"] for messages in episodes)


async def skyrl():
    import typing

    import typing_extensions

    typing.TypedDict = typing_extensions.TypedDict  # SkyRL expects Python 3.12
    import skyrl_gym
    from skyrl.backends.skyrl_train.inference_servers.remote_inference_client import (
        RemoteInferenceClient,
    )
    from skyrl.train.config.config import GeneratorConfig, SkyRLGymConfig
    from skyrl.train.generators.skyrl_gym_generator import SkyRLGymGenerator
    from skyrl_gym.envs.base_text_env import BaseTextEnv
    from transformers import AutoTokenizer

    class Search(BaseTextEnv):
        def __init__(self, env_config, extras):
            super().__init__()

        def step(self, action):
            result = respond(action)
            seen = [{"role": "tool", "content": result}] if result else []
            score = float("Final Answer: 1900" in action)
            return {"observations": seen, "reward": score, "done": not result, "metadata": {}}

    skyrl_gym.register("bench", entry_point=Search)
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    client = RemoteInferenceClient(URL, [URL], 1, model_name=str(TURNS), tokenizer=tokenizer)
    settings = GeneratorConfig(max_turns=TURNS, max_input_length=32768)
    generator = SkyRLGymGenerator(settings, SkyRLGymConfig(), client, tokenizer)
    prompts = [workload.prompt(n) for n in range(TASKS) for _ in range(workload.GROUP_SIZE)]
    for messages in prompts:
        messages[0]["content"] += f"\n<tools>\n{json.dumps(workload.SCHEMA)}\n</tools>"
    batch = {
        "prompts": prompts,
        "env_classes": ["bench"] * len(prompts),
        "env_extras": [{} for _ in prompts],
    }
    mark()
    output = await generator.generate(
        batch | {"sampling_params": {"logprobs": 0}}, disable_tqdm=True
    )
    mark()
    assert min(map(sum, output["loss_masks"])) > 100 * TURNS


if __name__ == "__main__":
    workload.passages(DATA)
    if NAME == "tool-env":
        ours()
    else:
        asyncio.run(skyrl() if NAME == "SkyRL" else by_hand(lockstep=NAME == "lockstep"))
    (cpu, wall), (cpu_after, wall_after) = marks
    print(
        cpu_after - cpu,
        wall_after - wall,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
