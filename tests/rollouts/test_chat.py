import json

import pytest

from fakes import assert_valid_for_openai, call, chat_reply, collect, http_server, make_env, run_cli
from tool_env import Task
from tool_env.rollouts import ChatAPI, Sampling, load_run


def calling(*arguments):
    calls = [
        {"id": f"id{n}", "type": "function", "function": {"name": "add", "arguments": one}}
        for n, one in enumerate(arguments)
    ]
    return chat_reply(None, "tool_calls", tool_calls=calls, refusal=None, annotations=[])


def episode(replies, env=None, **options):
    seen = []
    with http_server(lambda _, body: seen.append(body) or replies.pop(0)) as url:
        (group,) = collect(env or make_env(max_turns=9), ChatAPI(url, "hosted"), **options)
    for body in seen:
        assert_valid_for_openai(body)
    return group.trajectories[0], seen


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_reasoning_goes_back_to_the_server_that_sent_it(key):
    replies, seen = [chat_reply(call("add", a=1, b=2), **{key: "Hm."}), chat_reply("3")], []
    with http_server(lambda _, body: seen.append(body) or replies.pop(0)) as url:
        collect(make_env(), ChatAPI(url, "hosted"))
    assert seen[1]["messages"][1][key] == "Hm."


def test_episode_has_messages_and_a_reward_but_no_tokens():
    replies = [
        calling('{"a": 1, "b": 2}', "{oops"),
        chat_reply(call("add", a=2, b=2) * 2),
        chat_reply("Four."),
    ]
    trajectory, seen = episode(replies, sampling=Sampling(seed=1, top_p=0.9))
    assert (trajectory.reward, trajectory.prompt_ids, trajectory.loss_mask) == (5, None, None)
    assert trajectory.messages[1]["tool_calls"][1]["function"]["arguments"] == "{oops"
    sent = seen[-1]["messages"]
    assert [one["role"] for one in sent] == [
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
        "user",
    ]
    assert [one["tool_call_id"] for one in sent[2:4]] == ["id0", "id1"]
    assert [json.loads(one["function"]["arguments"]) for one in sent[1]["tool_calls"]] == [
        {"a": 1, "b": 2},
        {},
    ]
    assert sent[-1]["content"].count("<tool_response>\n4\n") == 2


def test_no_tools_are_sent_where_there_are_none():
    _, seen = episode(
        [chat_reply("3")], make_env([Task([{"role": "user", "content": "?"}])], tools=[])
    )
    assert "tools" not in seen[0]


OVERFLOW = (400, {"error": {"code": "context_length_exceeded"}})


@pytest.mark.parametrize(
    ("replies", "stop_reason"),
    [
        ([chat_reply(call("add", a=1, b=2), "length")], "max_tokens"),
        ([OVERFLOW, chat_reply("3")], "answered"),
        ([calling("{}"), OVERFLOW, OVERFLOW], "max_context_window"),
        ([OVERFLOW, OVERFLOW], "error"),
        ([(429, "", {"Retry-After": 0}), (503, ""), chat_reply("3")], "answered"),
        ([(401, "")], "error"),
    ],
)
def test_ending(replies, stop_reason):
    trajectory, _ = episode(list(replies))
    assert (trajectory.stop_reason, trajectory.reward is None) == (
        stop_reason,
        stop_reason == "error",
    )


def test_command_sends_the_key_and_keeps_it_out_of_the_run(project, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    answer = lambda handler, _: (
        chat_reply("Final Answer: 3")
        if handler.headers["Authorization"] == "Bearer sk-secret"
        else (401, "")
    )
    with http_server(answer) as url:
        done = run_cli(
            "rollout", project, "--out", tmp_path / "run", "--chat", url, "--model", "hosted"
        )
    assert done.returncode == 0, done.stderr
    assert sum(one.reward for one in load_run(tmp_path / "run")) == 4
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "run").iterdir())
