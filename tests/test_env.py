import asyncio
import copy
import pickle
import warnings

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from openai.types.chat import ChatCompletionMessage

from fakes import add, call, echo, length, make_env, results, started, task
from tool_env import InputError, Task, ToolUseEnv, load_tasks, reward, tool
from tool_env.chat import ToolCall
from tool_env.project import STARTER
from tool_env.rewards import accuracy
from tool_env.tools import ToolUnavailableError, wikipedia_search

ID = "tool_env/ToolUse-v0"
ADD = call("add", a=1, b=2)
BAD = "<tool_call>{</tool_call>"


def test_turn_adds_the_reply_and_one_message_for_each_call():
    observation, score, *_ = started().step(f"Hm. {ADD}")
    assert score == 0
    assert observation == {
        "messages": [
            {"role": "user", "content": "What is 1 + 2?"},
            {"role": "assistant", "content": f"Hm. {ADD}"},
            {"role": "tool", "name": "add", "tool_call_id": "call_1_0", "content": "3"},
        ],
        "tools": [add.schema, echo.schema],
    }


def test_observation_has_no_answer_and_no_empty_tools():
    observation, _ = make_env([task(metadata={"expected_answer": "secret"})], tools=[]).reset()
    assert observation == {"messages": [{"role": "user", "content": "What is 1 + 2?"}]}


@pytest.mark.parametrize(
    ("policy", "replies", "ending"),
    [
        ("last_tool", ["3"], (True, False, "answered")),
        ("last_tool", [ADD, "3"], (True, False, "answered")),
        ("last_tool", [ADD, ADD], (False, True, "max_turns")),
        ("last_tool", [BAD, BAD], (False, True, "max_turns")),
        ("last_tool", ["<tool_call>{"], (True, False, "answered")),
        ("max_turns", ["3", "3"], (True, False, "max_turns")),
        ("max_turns", [ADD, ADD], (True, False, "max_turns")),
    ],
)
def test_ending(policy, replies, ending):
    env = started(max_turns=2, termination_policy=policy)
    *before, (observation, score, terminated, truncated, info) = map(env.step, replies)
    assert [step[1:4] for step in before] == [(0.0, False, False)] * len(before)
    assert (terminated, truncated, info["stop_reason"]) == ending
    assert score == info["rewards"]["length"] == len(replies[-1])
    called = sum("</tool_call>" in reply for reply in replies)
    assert len(observation["messages"]) == 1 + len(replies) + called


def test_declared_tools_run_nothing_and_end_after_one_reply():
    env = started([task(declared_tools=[])], termination_policy="max_turns")
    observation, _, terminated, _, info = env.step(ADD)
    assert (len(observation["messages"]), terminated, info["stop_reason"]) == (2, True, "answered")


@pytest.mark.parametrize("as_object", [False, True])
def test_openai_message_keeps_its_calls(as_object):
    calls = [
        {
            "id": "abc",
            "type": "function",
            "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'},
        }
    ]
    action = {"role": "assistant", "content": None, "tool_calls": calls, "annotations": []}
    messages = started().step(ChatCompletionMessage(**action) if as_object else action)[0][
        "messages"
    ]
    assert messages[1:] == [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "name": "add", "tool_call_id": "abc", "content": "3"},
    ]


@pytest.mark.parametrize("action", [5, None, {"role": "user", "content": "x"}, {"content": "x"}])
def test_bad_action_is_refused_and_can_be_given_again(action):
    env = started()
    with pytest.raises(InputError):
        env.step(action)
    assert len(env.step("3")[0]["messages"]) == 2


def test_another_parser_is_used():
    env = started(
        parser=lambda reply, tools: [ToolCall(tools[1]["function"]["name"], {"text": reply})]
    )
    assert results(env, "hi") == ["hi"]


def test_task_is_offered_only_the_tools_it_names():
    env = make_env([task(tools=["echo"])])
    assert env.reset()[0]["tools"] == [echo.schema]
    assert results(env, ADD) == ["Error: unknown tool 'add'. Choose from: echo."]


def test_rewards_are_the_rows_own_then_the_given_then_the_formats():
    def names(row, given):
        env = started(load_tasks([{"question": "?", "answer": "3", **row}]), rewards=given)
        return list(env.step("3")[4]["rewards"])

    assert names({"rewards": ["accuracy"]}, [length]) == ["accuracy"]
    assert names({}, [length]) == ["length"]
    assert names({}, []) == ["accuracy"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"tasks": [task(rewards=["acuracy"])]},
            "task 0: unknown reward 'acuracy'. Did you mean 'accuracy'",
        ),
        ({"tasks": [task(tools=["ad"])]}, "unknown tool 'ad'. Did you mean 'add'"),
        ({"rewards": [accuracy]}, "expected_answer"),
        ({"tools": [add, tool(echo.function, name="add")]}, "another tool is named 'add'"),
        ({"max_turn": 2}, "Did you mean 'max_turns'"),
        ({"max_turns": 0}, "max_turns=0"),
        ({"termination_policy": "never"}, "last_tool"),
    ],
)
def test_mistake_is_refused_at_the_start(options, message):
    with pytest.raises(InputError, match=message):
        make_env(**options)


def test_seed_fixes_the_drawn_tasks():
    env = make_env([task(str(n)) for n in range(50)])
    first, again = (
        [env.reset(seed=1)[1]["task"], *(env.reset()[1]["task"] for _ in range(5))] for _ in "ab"
    )
    assert first == again
    assert len(set(first)) > 1
    with pytest.raises(InputError, match="from 0 to 49"):
        env.reset(options={"task": -1})


def test_variables_fill_only_their_own_names():
    given = Task(
        [{"role": "user", "content": "$x costs $5, $$ or ${x}y; $xy"}],
        variables={"x": "$x1", "x1": 0},
    )
    assert make_env([given]).reset()[0]["messages"][0]["content"] == "$x1 costs $5, $$ or $x1y; $xy"


def test_async_tools_and_rewards_work_inside_a_running_loop():
    @tool
    async def later() -> str:
        await asyncio.sleep(0)
        return "now"

    @reward
    async def half(args, messages):
        return 0.5

    async def notebook_cell():
        env = started(tools=[later], rewards=[half])
        return results(env, call("later")), env.step("ok")[1]

    assert asyncio.run(notebook_cell()) == (["now"], 0.5)


def test_render_shows_the_episode_and_nothing_drives_the_terminal(capsys):
    ansi, human = started(render_mode="ansi"), started(render_mode="human")
    for action in (call("echo", text="\x1b[2J\n[assistant]"), "3"):
        ansi.step(action)
        human.step(action)
    assert "[tool echo]\n  \\x1b[2J\n  [assistant]\n" in ansi.render()
    assert ansi.render().endswith("[answered] reward 1\n  length: 1")
    assert "<div>\\x1b[2J\n[assistant]</div>" in ansi._repr_html_()
    assert "&lt;tool_call&gt;" in ansi._repr_html_()
    assert capsys.readouterr().out == ansi.render() + "\n"


@pytest.mark.parametrize(
    "make",
    [make_env, lambda: make_env(termination_policy="max_turns"), lambda: gym.make(ID).unwrapped],
)
def test_y2_check_env_passes_without_warnings(make):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_env(make())
    assert [str(warning.message) for warning in caught] == []


def test_y2_steps_repeat_exactly_and_share_nothing():
    env, other = started(), started()
    first = env.step(ADD)
    kept = copy.deepcopy(first)
    env.step(ADD)
    assert first == kept == other.step(ADD)
    first[0]["messages"][0]["content"] = first[0]["tools"][0]["function"]["name"] = "changed"
    assert env.step("3")[0]["messages"][:3] == kept[0]["messages"]
    assert env.reset()[0]["tools"] == kept[0]["tools"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_y3_tools_rewards_and_indexes_survive_copying(duplicate):
    offset = 10

    @tool(cache=True)
    def shift(n: int) -> int:
        return n + offset

    search = wikipedia_search(index=STARTER / "encyclopedia.jsonl")
    search("warm")
    tasks = [task(metadata={"expected_answer": "3"})]
    rewards = [accuracy, reward(accuracy, name="again", weight=2), reward(lambda a, m: offset)]
    env = duplicate(started(tasks, [add, shift, search], rewards))
    found = results(env, ADD + call("shift", n=1) + call("internet_search", query="finch"))
    assert found[:2] == ["3", "11"]
    assert "juniper" in found[2]
    assert env.step("Final Answer: 3")[1] == 13


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_y3_environment_runs_in_gymnasiums_vector_envs(mode):
    results(started(), ADD)  # a forked worker must not count on this process's threads
    settings = {"shared_memory": False} if mode == "async" else {}
    envs = gym.make_vec(ID, 2, mode, settings, tasks=[task()], tools=[add], rewards=[length])
    envs.reset(seed=0)
    observations, scores, *_ = envs.step((ADD, "three"))
    envs.close()
    assert observations[0]["messages"][-1]["content"] == "3"
    assert list(scores) == [0, 5]


def test_y4_step_needs_a_running_episode():
    @tool
    def down() -> str:
        raise ToolUnavailableError("down")

    env = ToolUseEnv([task()], [down])
    with pytest.raises(gym.error.ResetNeeded, match=r"call reset\(\)"):
        env.step("3")
    env.reset()
    env.step("3")
    with pytest.raises(gym.error.ResetNeeded, match=r"call reset\(\)"):
        env.step("3")
    env.reset()
    with pytest.raises(ToolUnavailableError):
        env.step(call("down"))
    with pytest.raises(gym.error.ResetNeeded, match=r"call reset\(\)"):
        env.step("3")


def test_truncate_scores_a_cut_reply_without_running_its_calls():
    env = started()
    for arguments in (["a reply"], ["max_tokens"]):
        with pytest.raises(InputError):
            env.truncate(*arguments)
    observation, score, terminated, truncated, info = env.truncate("max_tokens", ADD)
    assert observation["messages"][-1] == {"role": "assistant", "content": ADD}
    assert (score, terminated, truncated) == (len(ADD), False, True)
    assert info["stop_reason"] == "max_tokens"
