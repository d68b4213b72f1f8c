"""Run by test_libraries.py, in SkyRL's environment."""

import asyncio
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import typing_extensions
from transformers import AutoTokenizer

import episodes
import tool_env.integrations.skyrl  # noqa: F401
from tool_env import load_project
from tool_env.errors import JobStoppedError, ToolUnavailableError
from tool_env.integrations.exported import export_tasks
from tool_env.project import STARTER

typing.TypedDict = typing_extensions.TypedDict  # SkyRL expects Python 3.12
TOKENIZER = AutoTokenizer.from_pretrained(episodes.SMOL)


class Servers:
    """Stands for SkyRL's inference engines."""

    def __init__(self, script):
        self.script = script

    async def generate(self, request, **_):
        ids = episodes.reply_to(request["prompt_token_ids"][0], TOKENIZER, self.script)
        text = TOKENIZER.decode(ids, skip_special_tokens=True)
        return {"responses": [text], "response_ids": [ids], "stop_reasons": ["stop"]}

    async def finish_session(self, *_, **__):
        pass


def generate(folder, script, max_input_length=4096):
    """The first exported row, through SkyRL's dataset and its generator."""
    from skyrl.train.config.config import GeneratorConfig, SkyRLGymConfig
    from skyrl.train.dataset import PromptDataset
    from skyrl.train.generators.skyrl_gym_generator import SkyRLGymGenerator

    export_tasks(load_project(folder), "train", file := folder / "tasks.parquet")
    prompt, env_class, extras, _ = PromptDataset([str(file)], TOKENIZER, 4096, num_workers=1)[0]
    settings = GeneratorConfig(max_turns=3, max_input_length=max_input_length)
    generator = SkyRLGymGenerator(settings, SkyRLGymConfig(), Servers(script), TOKENIZER)
    batch = {"prompts": [prompt], "env_classes": [env_class], "env_extras": [extras]}
    return asyncio.run(generator.generate(batch | {"sampling_params": {}}, disable_tqdm=True))


def test_generator_gives_the_collectors_episode(tmp_path):
    folder = episodes.write_project(tmp_path / "till")
    wanted, output = episodes.expected(folder), generate(folder, episodes.SCRIPT)
    assert output["prompt_token_ids"] == [wanted.prompt_ids]
    assert output["response_ids"] == [wanted.completion_ids]
    assert output["loss_masks"] == [wanted.loss_mask]
    assert sum(output["rewards"][0]) == output["rewards"][0][-1] == episodes.REWARD


def test_t7_control_token_in_a_result_stays_text(tmp_path):
    output = generate(episodes.write_project(tmp_path / "till"), [episodes.ring_up(0), "Free."])
    assert output["response_ids"][0].count(TOKENIZER.eos_token_id) == 3


def test_our_failure_raises(tmp_path):
    with pytest.raises(ToolUnavailableError):
        generate(episodes.write_project(tmp_path / "till"), [episodes.ring_up(-1)])


def test_full_context_is_scored_at_the_projects_limit_and_raises_at_skyrls(tmp_path):
    folder = episodes.write_project(tmp_path / "till")
    limit = episodes.expected(folder).turns[1].context - 1
    with pytest.raises(JobStoppedError, match="max_context_window"):
        generate(folder, episodes.SCRIPT, limit)
    folder = episodes.write_project(tmp_path / "limited", max_context_window=limit)
    output = generate(folder, episodes.SCRIPT, limit)
    assert sum(output["rewards"][0]) == episodes.expected(folder).reward == 0.5


def test_example_runs(tmp_path):
    export_tasks(load_project(STARTER), "train", file := tmp_path / "tasks.parquet")
    example = Path(__file__).parents[2] / "examples/skyrl_gym_env.py"
    assert b"'reward': 1.0" in subprocess.check_output([sys.executable, example, file])
