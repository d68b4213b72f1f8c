"""The real GRPOTrainer, on a tiny model with random weights."""

import contextlib
import shutil

import pytest
import torch
import transformers
import trl
from safetensors.torch import load_file

import episodes
from fakes import ScriptedEngine, run_cli, write_lines
from tool_env import InputError, load_project
from tool_env.integrations.trl import Rollouts, engines
from tool_env.integrations.trl.settings import training_identity
from tool_env.integrations.trl.training import Training
from tool_env.rollouts import TransformersEngine, load_run
from tool_env.rollouts.identity import project_identity
from tool_env.rollouts.rescore import rescore_run
from tool_env.rollouts.viewer.pages import Pages
from tool_env.rollouts.writer import RunWriter


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, smol):
    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**shape, num_attention_heads=2, vocab_size=len(smol))
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    smol.save_pretrained(folder)
    return folder


def train(folder, out, *overrides, prepare=lambda training: None):
    project = load_project(folder, overrides)
    with RunWriter(out) as writer:
        training = Training(project, writer)
        prepare(training)
        training.run(project_identity(project, "train") | training_identity(project))
    return training


def script_the_engine(monkeypatch, smol, script):
    engine = ScriptedEngine(smol, script)
    engine.sampling = contextlib.nullcontext
    monkeypatch.setattr(engines, "engine_of", lambda trainer: engine)


@pytest.mark.parametrize("estimator", ["grpo", "dr_grpo", "rloo"])
def test_loss_has_our_advantages_on_the_sampled_tokens_of_scored_episodes(
    tmp_path, tiny, smol, monkeypatch, estimator
):
    folder = episodes.write_project(tmp_path / "till")
    second = iter([episodes.SCRIPT[1], episodes.ring_up(-1), episodes.ring_up(9), "No."])
    script_the_engine(
        monkeypatch, smol, [episodes.SCRIPT[0], lambda _: next(second), episodes.SCRIPT[2]]
    )
    settings = [f"model.path={tiny}", "data.group_size=4", "data.eval_file="]
    gradients = {}
    train(
        *(folder, tmp_path / "out", *settings, f"algorithm.adv_estimator={estimator}"),
        prepare=lambda training: episodes.watch_gradients(training.trainer, gradients),
    )
    group = list(load_run(tmp_path / "out"))
    assert sorted(one.reward or 0 for one in group) == [0, 0.5, episodes.REWARD, 3.75]
    assert episodes.expected(folder).messages in [one.messages for one in group]
    scored = [one for one in group if one.reward is not None]
    count = 4 * 3 * 128 if estimator == "dr_grpo" else sum(sum(one.loss_mask) for one in scored)
    for one in scored:
        wanted = [-bit * one.advantage / count for bit in one.loss_mask]
        assert gradients.pop(tuple(one.prompt_ids + one.completion_ids)) == pytest.approx(
            wanted, abs=1e-7
        )
    assert list(gradients.values()) == [[0]]  # the unscored one


def test_own_trainer_gets_the_collectors_episode(tmp_path, tiny, smol, monkeypatch):
    folder = episodes.write_project(tmp_path / "till")
    script_the_engine(monkeypatch, smol, episodes.SCRIPT)
    rollouts, wanted = Rollouts(load_project(folder).env()), episodes.expected(folder)
    sizes = {"num_generations": 2, "per_device_train_batch_size": 2}
    args = trl.GRPOConfig(str(tmp_path), max_steps=1, use_cpu=True, bf16=False, **sizes)
    trainer = trl.GRPOTrainer(
        str(tiny), rollouts.reward, args, rollouts.dataset(), rollout_func=rollouts
    )
    trainer.train()
    assert trainer.state.log_history[-1]["reward"] == episodes.REWARD
    output = rollouts([0], trainer)
    assert output["prompt_ids"] + output["completion_ids"] + output["env_mask"] == [
        *wanted.tokens()[:3]
    ]
    args.repetition_penalty = 1.1
    with pytest.raises(InputError, match="repetition_penalty"):
        Rollouts(rollouts.env)([0], trainer)


@pytest.fixture
def lengths(project, tiny):
    """A project that pays for long replies, so that every step has a gradient."""
    (project / "rewards.py").write_text(
        "from tool_env import reward\n@reward\ndef size(args, messages): return len(messages[-1]['content'])"
    )
    write_lines(project / "eval.jsonl", [{"question": "Held out?", "answer": "yes"}])
    (project / "config.yml").write_text(
        f"data: {{eval_file: eval.jsonl, batch_size: 2}}\nmodel: {{path: {tiny}, qlora_rank: 2}}\n"
        "rollout: {max_tokens: 3, seed: 0}\nalgorithm: {kl_penalty_coef: 0.01}\n"
        "trainer: {num_epochs: 3, learning_rate: 0.05, save_step: 2, eval_step: 1, micro_batch_size: 4}"
    )
    return project


def test_resume_after_a_kill_gives_the_run_and_the_weights_of_an_unbroken_one(lengths, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(lengths, whole)
    shutil.copytree(whole, broken)
    shutil.rmtree(broken / "adapter")
    (broken / "checkpoint-4/trainer_state.json").write_text('{"global_st')
    assert train(lengths, broken).first_step == 2

    def episodes_of(run):
        return [(one.model, one.group, one.completion_ids, one.logprobs) for one in load_run(run)]

    for run in (".", "eval/step-3", "eval/step-4"):
        assert episodes_of(whole / run) == episodes_of(broken / run)
    steps = [(group[0].model, group[0].group) for group in load_run(broken).groups()]
    assert [name for name, _ in steps] == [f"step-{n // 2}" for n in range(8)]
    assert len({number for _, number in steps}) == 8
    before, after = (
        load_file(out / "adapter/adapter_model.safetensors") for out in (whole, broken)
    )
    assert all(torch.equal(before[key], after[key]) and after[key].any() for key in before)


def test_stopped_run_goes_on_and_opens_in_the_other_commands(lengths, tmp_path, tiny):
    out = tmp_path / "out"
    train(lengths, out, prepare=lambda training: training.stopping.set())
    assert sorted(path.name for path in out.glob("[ac]*")) == ["checkpoint-1"]
    resumed = [train(lengths, out, f"trainer.num_epochs={count}") for count in (2, 3, 3)]
    assert [one.first_step for one in resumed] == [1, 3, 4]
    run = load_run(out)
    assert "step-3" in Pages(run).run({})
    again = rescore_run(run, load_project(lengths), tmp_path / "rescored")
    assert [one.reward for one in again] == [one.reward for one in run]
    assert "The run is sound." in run_cli("verify", out).stdout
    assert TransformersEngine(str(out / "adapter")).context_window == 2048
    with pytest.raises(InputError, match=r"trainer\.learning_rate was 0\.05"):
        train(lengths, out, "trainer.learning_rate=1")
    assert "made by train" in run_cli("rollout", lengths, "--out", out).stderr
    for checkpoint in out.glob("checkpoint-*"):
        shutil.rmtree(checkpoint)
    with pytest.raises(InputError, match="has finished"):
        train(lengths, out)
