import itertools
import socket
import threading

import pytest

from fakes import SMOL, collect, http_server, make_env, vllm_like
from tool_env import InputError
from tool_env.rollouts import Collector, Sampling, VLLMServer, fleet


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(fleet, "PAUSES", (0, 0, 0))


def episode(url, tokenizer=None, **options):
    return collect(make_env(), VLLMServer(url, tokenizer=tokenizer), **options)[0].trajectories[0]


def test_every_sampling_value_is_sent(smol):
    seen = []
    with http_server(vllm_like(smol, seen=seen)) as url:
        trajectory = episode(url + "/v1/", sampling=Sampling(max_tokens=99))
    sampling = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
    assert seen[0].items() >= {"model": SMOL, "max_tokens": 99, **sampling}.items()
    assert seen[0]["prompt"] == trajectory.prompt_ids
    assert trajectory.messages[-1]["content"] == "Final Answer: 3"


@pytest.mark.parametrize("tokenize", [True, False])
def test_t11_server_with_another_tokenizer_is_refused(smol, qwen, tokenize):
    with http_server(vllm_like(smol, tokenize=tokenize)) as url:
        assert episode(url, smol).reward == len("Final Answer: 3")
        with pytest.raises(InputError, match="whose tokenizer is not"):
            episode(url, qwen)


FAULTS = {
    "no ids": lambda choice: {**choice, "token_ids": None},
    "no logprobs": lambda choice: {**choice, "logprobs": None},
    "abort": lambda choice: {**choice, "finish_reason": "abort"},
    "garbage": lambda _: (200, "<html>"),
    "500": lambda _: (500, "oops"),
    "dropped": lambda _: None,
}


@pytest.mark.parametrize("fault", [*FAULTS.values(), lambda one: {**one, "token_ids": [5]}])
def test_t11_reply_without_exact_tokens_is_never_scored(smol, fault):
    with http_server(vllm_like(smol, change=fault)) as url:
        trajectory = episode(url, smol)
    assert (trajectory.reward, trajectory.completion_ids) == (None, [])
    assert trajectory.error.startswith("EngineError")


@pytest.mark.parametrize("fault", FAULTS)
def test_r7_turn_is_tried_again(smol, fault):
    tries = itertools.count()
    answer = vllm_like(smol, change=lambda one: one if next(tries) > 1 else FAULTS[fault](one))
    with http_server(answer) as url:
        assert episode(url, smol).stop_reason == "answered"


def test_r3_requests_are_not_held_to_a_hundred(smol):
    together = threading.Barrier(150, timeout=20)
    with http_server(vllm_like(smol, lambda _: f"{together.wait()}")) as url:
        (group,) = collect(make_env(), VLLMServer(url, tokenizer=smol), group_size=150)
    assert len({one.messages[-1]["content"] for one in group.trajectories}) == 150


def test_unreachable_server_is_reported_with_the_command_and_without_a_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        with pytest.raises(InputError, match=f"vllm serve my/model .* --port {port}") as caught:
            VLLMServer(f"http://me:secret@127.0.0.1:{port}", "my/model")
    assert "secret" not in str(caught.value)


def test_adapter_is_named_in_requests_and_the_servers_own_path_is_not_needed(smol):
    seen, base = [], {"id": SMOL, "root": "/only/on/the/server", "max_model_len": 4096}
    answer, served = (
        vllm_like(smol, seen=seen),
        {"data": [base, {"id": "step-1", "root": "/lora", "parent": SMOL}]},
    )
    with http_server(
        lambda handler, body: (
            (200, served) if handler.path == "/v1/models" else answer(handler, body)
        )
    ) as url:
        engine = VLLMServer(url, SMOL)
        with pytest.raises(InputError, match="does not serve step-2"):
            engine.use_model("step-2")
        engine.use_model("step-1")
        assert collect(make_env(), engine)[0].trajectories[0].model == seen[0]["model"] == "step-1"


def serving(tokenizer, *models):
    answer, served = (
        vllm_like(tokenizer),
        {"data": [{"max_model_len": 4096, **one} for one in models]},
    )
    return http_server(
        lambda handler, body: (
            (200, served) if handler.path == "/v1/models" else answer(handler, body)
        )
    )


def test_servers_with_other_weights_under_one_name_are_refused(smol):
    with (
        serving(smol, {"id": "policy", "root": "/step-100"}) as old,
        serving(smol, {"id": "policy", "root": "/step-200"}) as new,
    ):
        engines = [VLLMServer(url, tokenizer=smol) for url in (old, new)]
        with pytest.raises(InputError, match=r"policy \(/step-100\), policy \(/step-200\)"):
            Collector(make_env(), engines)


def test_switch_that_only_some_servers_made_is_not_sampled_from(smol):
    base, adapter = {"id": SMOL}, {"id": "step-1", "root": "/lora", "parent": SMOL}
    with serving(smol, base, adapter) as loaded, serving(smol, base) as late:
        engines = [VLLMServer(url, tokenizer=smol) for url in (loaded, late)]
        with Collector(make_env(), engines) as collector:
            with pytest.raises(InputError, match="does not serve step-1"):
                collector.use_model("step-1")
            with pytest.raises(InputError, match="must have one model"):
                list(collector.collect())
            collector.use_model(SMOL)
            assert next(collector.collect()).trajectories[0].model == SMOL
