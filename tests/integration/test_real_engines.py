import copy

import pytest
import torch
import transformers

from fakes import SMOL, run_cli
from tool_env import InputError
from tool_env.project import STARTER
from tool_env.rollouts import VLLMServer, load_run


@pytest.mark.parametrize("engine", ["vllm", "transformers"])
def test_stored_logprobs_are_recomputed_from_the_stored_ids(engine, request, tmp_path):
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


def test_t11_real_server_with_another_tokenizer_is_refused(vllm, smol):
    other = copy.deepcopy(smol)
    other.add_tokens(["<tool_call>"])
    assert VLLMServer(vllm, tokenizer=smol).context_window == 4096
    with pytest.raises(InputError, match="whose tokenizer is not"):
        VLLMServer(vllm, tokenizer=other)
