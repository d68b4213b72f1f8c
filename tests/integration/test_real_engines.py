import copy

import pytest
import torch
import transformers

from fakes import SMOL, json_lines, run_cli, write_lines
from tool_env import InputError
from tool_env.project import STARTER
from tool_env.rollouts import VLLMServer, load_run


@pytest.mark.parametrize("engine", ["vllm", "transformers"])
def test_stored_logprobs_are_recomputed_from_the_stored_ids(engine, request, tmp_path, smol):
    server = ["--server", request.getfixturevalue("vllm")] if engine == "vllm" else []
    done = run_cli("rollout", STARTER, "--out", tmp_path, "--limit", 2, "--model", SMOL, *server)
    assert done.returncode == 0, done.stderr
    trajectories = list(load_run(tmp_path))
    assert len(trajectories) == 16
    assert sum(
        "Osric Hale" in one["content"]
        for t in trajectories
        for one in t.messages
        if one["role"] == "tool"
    )
    assert len({tuple(one.completion_ids) for one in trajectories}) > 8

    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    differences = []
    for one in trajectories:
        ids = torch.tensor(one.prompt_ids + one.completion_ids)
        with torch.no_grad():
            logits = model(ids[None]).logits[0, len(one.prompt_ids) - 1 : -1]
        recomputed = logits.log_softmax(-1)[range(len(logits)), one.completion_ids]
        differences.append(
            (recomputed - torch.tensor(one.logprobs))[torch.tensor(one.loss_mask).bool()]
        )
    difference = torch.cat(differences).abs().mean()
    print(
        f"{engine}: mean absolute difference {difference:.4f} over {len(torch.cat(differences))} tokens"
    )
    assert difference < 0.05

    verified = run_cli("verify", tmp_path)
    print(verified.stdout)
    assert verified.returncode == 0
    # A reply that is changed in both its ids and its text is left for the model to find.
    lines = json_lines(tmp_path / "trajectories.jsonl")[:8]
    reply = lines[0]["messages"][trajectories[0].replies[0]]
    lines[0]["completion_ids"][0] = smol.convert_tokens_to_ids("Z")
    reply["content"] = smol.decode(
        lines[0]["completion_ids"][: lines[0]["turns"][0]["tokens"]], skip_special_tokens=True
    )
    write_lines(tmp_path / "trajectories.jsonl", lines)
    assert "a log-probability is off by" in run_cli("verify", tmp_path).stdout


def test_t11_real_server_with_another_tokenizer_is_refused(vllm, smol):
    other = copy.deepcopy(smol)
    other.add_tokens(["<tool_call>"])
    assert VLLMServer(vllm, tokenizer=smol).context_window == 4096
    with pytest.raises(InputError, match="whose tokenizer is not"):
        VLLMServer(vllm, tokenizer=other)
