"""Run by test_libraries.py, in verl's environment."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from verl import DataProto
from verl.experimental.agent_loop.agent_loop import AgentLoopWorker
from verl.trainer.ppo.reward import load_reward_manager
from verl.utils.config import validate_config
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn
from verl.workers.rollout.replica import TokenOutput

import episodes
from tool_env.errors import JobStoppedError, PromptError
from tool_env.integrations.verl import agent_loop

EXAMPLES = Path(__file__).parents[2] / "examples"


def example_config(project, out):
    """What verl makes of the example script's options. `--cfg` has it print that and stop."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [EXAMPLES / "verl/train.sh", project, out, episodes.SMOL, "--cfg", "job"]
    text = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    config = OmegaConf.create(text)
    validate_config(config, use_reference_policy=True, use_critic=False)
    return config


class Servers:
    """Stands for verl's servers, which need a GPU."""

    def __init__(self, script, aborts=0):
        self.script, self.aborts, self.sessions = script, aborts, []

    async def generate(self, request_id, *, prompt_ids, sampling_params, **_):
        self.sessions.append(request_id)
        ids = episodes.reply_to(prompt_ids, self.tokenizer, self.script)
        ids = ids[: sampling_params.get("max_tokens")]
        steps = dict.fromkeys(("min_global_steps", "max_global_steps"), len(self.sessions))
        reason = "aborted" if len(self.sessions) <= self.aborts else "completed"
        return TokenOutput(
            token_ids=ids, log_probs=[-0.5] * len(ids), stop_reason=reason, extra_fields=steps
        )


def generate(config, servers):
    """The first exported row, through verl's dataset and its worker."""

    async def run():
        worker = AgentLoopWorker(config, servers)
        servers.tokenizer = worker.tokenizer
        rows = RLHFDataset(config.data.train_files, worker.tokenizer, config.data)
        batch = DataProto.from_single_dict(collate_fn([rows[0]]))
        return await worker.generate_sequences(batch), rows[0]

    return asyncio.run(run())


@pytest.fixture(scope="module")
def till(tmp_path_factory):
    folder = episodes.write_project(tmp_path_factory.mktemp("verl") / "till")
    return folder, example_config(folder, folder.parent / "out")


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(agent_loop, "PAUSES", (0, 0))


def with_rollout(config, **values):
    return OmegaConf.merge(config, {"actor_rollout_ref": {"rollout": values}})


@pytest.mark.parametrize("aborts", [0, 1])
def test_agent_loop_gives_the_collectors_episode(till, aborts):
    wanted, servers = episodes.expected(till[0]), Servers(episodes.SCRIPT, aborts)
    output, _ = generate(till[1], servers)
    row, extra, size = output.batch[0], output.non_tensor_batch, len(wanted.completion_ids)
    ids = row["input_ids"][row["attention_mask"].bool()].tolist()
    assert ids == wanted.prompt_ids + wanted.completion_ids
    assert row["response_mask"][:size].tolist() == wanted.loss_mask
    assert row["rollout_log_probs"][:size].tolist() == wanted.logprobs
    assert row["rm_scores"].sum() == row["rm_scores"][size - 1] == episodes.REWARD
    assert extra["messages"][0] == wanted.messages
    assert (extra["min_global_steps"][0], extra["max_global_steps"][0]) == (aborts + 1, aborts + 3)
    assert len(set(servers.sessions[aborts:])) == 1


def test_reply_cut_by_verls_response_length_runs_no_call(till):
    script = [episodes.ring_up(2) + " and" * 50]
    output, _ = generate(with_rollout(till[1], response_length=40), Servers(script))
    assert output.batch["response_mask"].tolist() == [[1] * 40]
    assert output.non_tensor_batch["messages"][0][-1]["role"] == "assistant"


def test_unscored_episode_is_tried_again_and_then_raises(till):
    servers = Servers([episodes.ring_up(-1)])
    with pytest.raises(JobStoppedError, match="the till is down"):
        generate(till[1], servers)
    assert len(servers.sessions) == 3


def test_long_prompt_is_refused_and_not_cut(till):
    with pytest.raises(PromptError, match="max_prompt_length"):
        generate(with_rollout(till[1], prompt_length=50), Servers(episodes.SCRIPT))


def managed_score(config, output, row, tokenizer):
    output.non_tensor_batch |= DataProto.from_single_dict(collate_fn([row])).non_tensor_batch

    async def run():
        return await load_reward_manager(config, tokenizer).run_single(output)

    return asyncio.run(run())["reward_score"]


@pytest.mark.parametrize("right", [True, False])
def test_reward_manager_scores_tool_n1(tmp_path, right):
    config = example_config(EXAMPLES / "tool_n1", tmp_path)
    truth = generate(config, Servers(["?"]))[1]["reward_model"]["ground_truth"]
    servers = Servers([f"<think></think><tool_call>{truth if right else '[1]'}</tool_call>"])
    assert managed_score(config, *generate(config, servers), servers.tokenizer) == right


@pytest.mark.parametrize(("answer", "score"), [("5", 1), ("6", 0)])
def test_reward_manager_scores_the_last_turn_of_a_whole_episode(till, answer, score):
    servers = Servers([episodes.ring_up(5) + "\nFinal Answer: 5", f"Final Answer: {answer}"])
    output, row = generate(till[1], servers)
    row |= {"data_source": "qa", "reward_model": {"ground_truth": "5"}}
    assert managed_score(till[1], output, row, servers.tokenizer) == score
