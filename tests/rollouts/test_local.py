"""The transformers engine, on tiny models with random weights."""

import asyncio

import pytest
import torch
import transformers

from tool_env import InputError
from tool_env.rollouts import Request, TransformersEngine

SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 64}
SHAPE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
FEW_EXPERTS = {"num_experts": 4, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}


def engine_and_model(folder, smol, kind, **changes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **SHAPE, eos_token_id=2, pad_token_id=0, bos_token_id=1, **changes
    )
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(folder)
    smol.save_pretrained(folder)
    return TransformersEngine(str(folder), dtype="float32"), model


def generate(engine, requests):
    async def main():
        return await asyncio.gather(*map(engine.generate, requests))

    return asyncio.run(main())


def reference(model, request, completion):
    with torch.no_grad():
        logits = model(torch.tensor([[*request.prompt_ids, *completion.ids]])).logits[0]
    return logits[len(request.prompt_ids) - 1 : -1].log_softmax(-1)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("llama", {}),
        ("qwen3", {"head_dim": 16}),
        ("mistral", {"sliding_window": 5}),
        # These two tell only their masks of the window, and the second has it in every other layer.
        ("phimoe", {"sliding_window": 5, "num_local_experts": 2}),
        ("qwen2_moe", {"sliding_window": 5, "use_sliding_window": True, **FEW_EXPERTS}),
    ],
)
def test_batched_logprobs_are_the_models_own(tmp_path, smol, kind, changes):
    engine, model = engine_and_model(tmp_path, smol, kind, **changes)
    prompts = [[5], [5, 6, 7], [5, 6, 7], [5, 6, 9, 9, 9, 9, 9, 9], list(range(3, 60))]
    for _ in range(2):  # the second round extends the first, so it starts from stored prefixes
        requests = [
            Request(ids, 140, (), temperature=0.7, top_p=0.9, seed=n)
            for n, ids in enumerate(prompts)
        ]
        completions = generate(engine, requests)
        for request, completion in zip(requests, completions, strict=True):
            expected = reference(model, request, completion)[
                range(len(completion.ids)), completion.ids
            ]
            assert completion.logprobs == pytest.approx(expected.tolist(), abs=1e-3)
            assert (completion.finish_reason == "stop") == (completion.ids[-1] == 2)
        prompts = [
            [*one.prompt_ids, *reply.ids, 8, 8]
            for one, reply in zip(requests, completions, strict=True)
        ]


def test_seed_fixes_a_reply_whatever_else_is_in_the_batch(tmp_path, smol):
    engine, _ = engine_and_model(tmp_path, smol, "llama")
    requests = [Request([5, 6], 12, (), seed=seed) for seed in (1, 2, 1)]
    first, second, again = (one.ids for one in generate(engine, requests))
    assert first == again == generate(engine, requests[:1])[0].ids != second


def test_samples_follow_temperature_and_top_k(tmp_path, smol):
    engine, model = engine_and_model(tmp_path, smol, "llama")
    requests = [Request([5, 6], 1, (), temperature=2, top_k=3, seed=seed) for seed in range(1500)]
    completions = generate(engine, requests)
    top = reference(model, requests[0], completions[0])[0].topk(3)
    shares = [sum(one.ids == [token] for one in completions) / 1500 for token in top.indices]
    assert sum(shares) == pytest.approx(1)
    assert shares == pytest.approx((top.values / 2).softmax(-1).tolist(), abs=0.04)


def test_request_stops_at_its_own_stop_token(tmp_path, smol):
    engine, _ = engine_and_model(tmp_path, smol, "llama")
    (free,) = generate(engine, [Request([5], 5, (), temperature=0)])
    (stopped,) = generate(engine, [Request([5], 5, free.ids[:1], temperature=0)])
    assert (free.finish_reason, stopped.finish_reason, stopped.ids) == (
        "length",
        "stop",
        free.ids[:1],
    )


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        ("gemma2", {"head_dim": 8}),
        ("llama4_text", {"head_dim": 8, "intermediate_size_mlp": 8, "num_local_experts": 2}),
        ("diffllama", {}),
        ("deepseek_v3", {"n_routed_experts": 8}),
        ("mamba", {}),
    ],
)
def test_model_that_cannot_be_batched_exactly_is_refused(tmp_path, smol, kind, changes):
    with pytest.raises(InputError, match="Serve it with vLLM"):
        engine_and_model(tmp_path, smol, kind, **changes)


def test_other_weights_are_used_and_no_old_prefix(tmp_path, smol):
    engine, _ = engine_and_model(tmp_path / "old", smol, "llama")
    _, newer = engine_and_model(tmp_path / "new", smol, "llama", rms_norm_eps=0.5)
    request = Request([5, 6, 7, 8], 1, (), temperature=0)
    generate(engine, [request])
    engine.use_model(str(tmp_path / "new"))
    (completion,) = generate(engine, [request])
    assert completion.logprobs[0] == pytest.approx(
        float(reference(newer, request, completion).max()), abs=1e-3
    )
