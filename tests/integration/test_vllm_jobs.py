"""Real vLLM: in the process, behind its chat API, and killed in mid-run."""

import json
import os
import signal
import subprocess

import peft
import requests
import torch
import transformers

from fakes import (
    ROOT,
    SMOL,
    assert_valid_for_openai,
    assert_whole,
    command,
    http_server,
    json_lines,
    run_cli,
    wait_until,
)
from services import free_port, vllm_server
from tool_env.project import STARTER

IN_PROCESS = """
import dataclasses, json, sys
from tool_env import load_project
from tool_env.project import STARTER
from tool_env.rollouts import Collector, VLLMEngine

if __name__ == "__main__":
    model, adapter, out = sys.argv[1:]
    engine = VLLMEngine(model, max_model_len=2048, enforce_eager=True, enable_lora=True, dtype="float32")
    assert engine.capacity.kv_tokens > 2048
    lines = []
    project = load_project(STARTER, ["rollout.max_tokens=40", "rollout.max_turns=2"])
    with Collector.from_project(project, engine, group_size=4, batch_size=1) as collector:
        for batch in collector.batches([0, 0]):
            lines += map(dataclasses.asdict, batch.groups[0].trajectories)
            collector.use_model(adapter)
    engine.shutdown()
    json.dump(lines, open(out, "w"))
"""


def difference(model, line):
    with torch.no_grad():
        logits = model(torch.tensor([line["prompt_ids"] + line["completion_ids"]])).logits[
            0, len(line["prompt_ids"]) - 1 : -1
        ]
    recomputed = logits.log_softmax(-1)[range(len(logits)), line["completion_ids"]]
    return float(
        (recomputed - torch.tensor(line["logprobs"]))[torch.tensor(line["loss_mask"]).bool()]
        .abs()
        .mean()
    )


def test_in_process_engine_samples_from_the_named_adapter(tmp_path):
    torch.manual_seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    tuned = peft.get_peft_model(
        base,
        peft.LoraConfig(r=8, lora_alpha=16, init_lora_weights=False, target_modules=["v_proj"]),
    )
    tuned.save_pretrained(adapter := tmp_path / "adapter")
    (tmp_path / "job.py").write_text(IN_PROCESS)
    subprocess.run(
        [ROOT / ".ci/vllm-python", tmp_path / "job.py", SMOL, adapter, tmp_path / "out"], check=True
    )
    lines = json.loads((tmp_path / "out").read_text())
    assert [line["model"] for line in lines] == [SMOL] * 4 + [str(adapter)] * 4
    with_adapter = [difference(tuned.eval(), line) for line in lines]
    with tuned.disable_adapter():
        without = [difference(tuned, line) for line in lines]
    print(with_adapter, without)
    assert sum(without[:4] + with_adapter[4:]) / 8 < 0.05 < sum(with_adapter[:4] + without[4:]) / 8


def test_chat_requests_are_valid_and_answered(vllm, tmp_path):
    seen = []

    def relay(handler, body):
        seen.append(body)
        reply = requests.post(vllm + handler.path, json=body, timeout=300)
        return reply.status_code, reply.text

    with http_server(relay) as url:
        done = run_cli(
            "rollout",
            STARTER,
            "--out",
            tmp_path,
            "--chat",
            f"{url}/v1",
            "--model",
            SMOL,
            "--limit",
            2,
        )
    assert done.returncode == 0, done.stderr
    lines = json_lines(tmp_path / "trajectories.jsonl")
    assert {line["prompt_ids"] for line in lines} == {None}
    assert any("tool_calls" in message for body in seen for message in body["messages"])
    for body in seen:
        assert_valid_for_openai(body)


def test_job_outlasts_a_server_that_is_killed_and_restarted(tmp_path):
    port, file = free_port(), tmp_path / "run" / "trajectories.jsonl"
    settings = ["--set", "data.group_size=4", "--set", "rollout.concurrency=8", "--limit", 6]
    settings += ["--set", "rollout.max_tokens=32"]
    with vllm_server(SMOL, port, tmp_path / "log") as (url, server):
        job = subprocess.Popen(
            command(
                "rollout",
                STARTER,
                "--out",
                file.parent,
                "--server",
                url,
                "--model",
                SMOL,
                *settings,
            )
        )
        wait_until(lambda: (file.exists() and file.stat().st_size) or job.poll() is not None, 300)
        os.killpg(server.pid, signal.SIGKILL)
    try:
        with vllm_server(SMOL, port, tmp_path / "log"):
            assert job.poll() is None
            assert job.wait(400) == 0
    finally:
        job.kill()
    assert_whole(file, groups=6, group_size=4)
