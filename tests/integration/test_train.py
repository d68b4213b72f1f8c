"""Two real steps of training, with each way of sampling."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file

import episodes
from fakes import ROOT, SMOL, run_cli
from services import free_port, vllm_server
from tool_env import load_project
from tool_env.integrations.trl.settings import training_identity
from tool_env.integrations.trl.training import Training
from tool_env.rollouts import load_run
from tool_env.rollouts.identity import project_identity
from tool_env.rollouts.writer import RunWriter

# The length of the last reply differs within nearly every group, so each step has a gradient.
SIZE = """
from tool_env import reward
@reward
def size(args, messages): return len(messages[-1]["content"])
"""
SETTINGS = ["rewards=[size]", "rollout.temperature=1", "trainer.learning_rate=0.002"]
SETTINGS += ["rollout.seed=", "data.group_size=4", "data.eval_file=", "trainer.eval_step=0"]


@pytest.fixture
def towns(tmp_path):
    folder = shutil.copytree(ROOT / "examples/towns", tmp_path / "towns")
    subprocess.run([sys.executable, "-B", folder / "write_tasks.py"], check=True)
    tasks = folder / "train.jsonl"
    tasks.write_text("".join(tasks.read_text().splitlines(keepends=True)[:2]))
    (folder / "rewards.py").write_text(SIZE)
    return folder


def assert_moved(out):
    weights = load_file(out / "adapter/adapter_model.safetensors")
    assert all(value.any() for key, value in weights.items() if "lora_B" in key)  # they start at 0


def test_tool_tokens_are_out_of_the_loss_and_the_weights_move(towns, tmp_path):
    overrides = [*SETTINGS, "rollout.seed=0", "trainer.save_step=1"]
    project, out, gradients = load_project(towns, overrides), tmp_path / "out", {}
    with RunWriter(out) as writer:
        training = Training(project, writer)
        episodes.watch_gradients(training.trainer, gradients)
        assert training.run(project_identity(project, "train") | training_identity(project))
    trained = [one for one in load_run(out) if one.advantage]
    assert any(0 in one.loss_mask for one in trained)
    for one in trained:
        own = gradients[tuple(one.prompt_ids + one.completion_ids)]
        assert [int(value != 0) for value in own] == one.loss_mask
    assert_moved(out)

    # The second step was sampled from the weights after the first, and not from the first ones.
    lines = (out / "trajectories.jsonl").read_text().splitlines(keepends=True)
    (out / "trajectories.jsonl").write_text("".join(lines[4:]))
    assert run_cli("verify", out, "--model", out / "checkpoint-1").returncode == 0
    assert run_cli("verify", out, "--model", SMOL).returncode == 1

    run = tmp_path / "adapted"
    done = run_cli("rollout", towns, "--out", run, "--model", out / "adapter", "--limit", 1)
    assert done.returncode == 0, done.stderr
    assert run_cli("verify", run).returncode == 0
    assert run_cli("verify", run, "--model", SMOL).returncode == 1


def in_vllms_environment(*arguments):
    command = [ROOT / ".ci/vllm-python", "-m", "tool_env.cli", *map(str, arguments)]
    small = {"VLLM_CPU_KVCACHE_SPACE": "1"}
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, env=os.environ | small
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def assert_sampled_from_the_present_weights(out):
    history = json.loads((out / "checkpoint-2/trainer_state.json").read_text())["log_history"]
    gaps = [one["sampling/sampling_logp_difference/mean"] for one in history]
    print("vLLM's log-probabilities differ from the trainer's by", gaps)
    assert len(gaps) == 2
    assert max(gaps) < 0.05
    assert_moved(out)


def test_training_through_trls_own_vllm_and_a_rollout_of_its_adapter(towns, tmp_path):
    out, run = tmp_path / "out", tmp_path / "run"
    settings = [f"--set={one}" for one in [*SETTINGS, "model.vllm.max_model_len=1024"]]
    done = in_vllms_environment("train", towns, "--out", out, *settings)
    assert "engine: vLLM (colocate)" in done.stderr
    assert_sampled_from_the_present_weights(out)
    settings += ["--set=model.vllm.enforce_eager=true", "--model", out / "adapter"]
    assert "vLLM" in in_vllms_environment("rollout", towns, "--out", run, *settings).stderr
    assert run_cli("verify", run).returncode == 0


def test_training_through_a_vllm_server(towns, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    monkeypatch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "1")
    options = ["--enable-lora", "--max-loras", "2", "--max-lora-rank", "8"]
    with vllm_server(SMOL, free_port(), tmp_path / "log", *options) as (url, _):
        settings = [f"--set={one}" for one in SETTINGS]
        in_vllms_environment("train", towns, "--out", tmp_path / "out", "--server", url, *settings)
    assert_sampled_from_the_present_weights(tmp_path / "out")


def test_example_of_ones_own_trainer_runs(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples/trl_grpo.py", tmp_path], check=True)
    assert (tmp_path / "checkpoint-2/adapter_model.safetensors").exists()
