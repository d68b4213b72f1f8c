import threading

import gymnasium as gym
import numpy
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import episodes
from fakes import add, call, length, make_env, task
from tool_env import InputError, TextWrapper, ToolUseVectorEnv, load_project, tool
from tool_env.chat import vocabulary
from tool_env.tools import ToolUnavailableError

TASKS = [task(f"Question {n}?") for n in range(5)]
ACTIONS = st.sampled_from([call("add", a=1, b=2), call("nothing"), "done", "all done"])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@given(steps=st.lists(st.tuples(ACTIONS, ACTIONS, ACTIONS), max_size=8))
def test_every_step_is_that_of_gymnasiums_own_vector_env(mode, steps):
    env = make_env(TASKS, max_turns=2)
    ours = ToolUseVectorEnv(env, 3, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: make_env(TASKS, max_turns=2)] * 3, autoreset_mode=mode)
    assert data_equivalence(ours.reset(seed=1), theirs.reset(seed=1))
    for actions in steps:
        assert data_equivalence(ours.step(actions), theirs.step(actions))


def test_all_the_environments_calls_run_at_once():
    barrier = threading.Barrier(64)

    @tool
    def meet() -> str:
        barrier.wait(30)
        return "met"

    envs = gym.make_vec("tool_env/ToolUse-v0", 64, tasks=[task()], tools=[meet], rewards=[length])
    envs.reset()
    observations = envs.step([call("meet")] * 64)[0]
    assert [one["messages"][-1]["content"] for one in observations] == ["met"] * 64


def test_scripted_episode_is_the_collectors_with_a_state_for_each(tmp_path):
    folder = episodes.write_project(tmp_path / "till")
    envs = ToolUseVectorEnv(load_project(folder).env(), 2)
    envs.reset()
    for reply in episodes.SCRIPT:
        observations, rewards, terminated, *_ = envs.step([reply, reply])
    wanted = episodes.expected(folder)
    assert [one["role"] for one in wanted.messages[2:]] == episodes.ROLES
    assert [one["messages"] for one in observations] == [wanted.messages] * 2
    assert list(rewards) == [wanted.reward] * 2 == [episodes.REWARD] * 2
    assert terminated.all()


def test_without_autoreset_an_ended_episode_waits_for_its_reset():
    envs = ToolUseVectorEnv(make_env(TASKS), 2, autoreset_mode="Disabled", wrappers=[TextWrapper])
    assert list(envs.reset(options={"task": [3, 1]})[1]["task"]) == [3, 1]
    ended = envs.step(["done", call("add", a=1, b=2)])[2]
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(["a", "b"])
    first, second = envs.reset(options={"reset_mask": ended, "task": numpy.array([4, 0])})[0]
    assert first.endswith("Question 4?")
    assert second.endswith("3")
    assert list(envs.step(["a", "bb"])[1]) == [1, 2]


@pytest.mark.parametrize("actions", [["one"], "ab", ["one", 5]])
def test_bad_actions_are_refused_before_any_environment_moves(actions):
    envs = ToolUseVectorEnv(make_env(), 2)
    envs.reset()
    with pytest.raises(InputError, match="action"):
        envs.step(actions)
    assert list(envs.step(["a", "b"])[4]["turn"]) == [1, 1]


def test_our_failure_raises_and_is_no_reward():
    @tool
    def down() -> str:
        raise ToolUnavailableError("down")

    envs = ToolUseVectorEnv(make_env(tools=[add, down]), 2)
    envs.reset()
    with pytest.raises(ToolUnavailableError):
        envs.step([call("down"), "done"])
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(["a", "b"])
    envs.reset()
    assert list(envs.step(["a", "bb"])[1]) == [1, 2]


def test_wrapped_environments_load_their_tokenizer_once(monkeypatch, smol):
    loaded = []
    monkeypatch.setattr(vocabulary, "load_tokenizer", lambda name: loaded.append(name) or smol)
    envs = ToolUseVectorEnv(make_env(), 8, wrappers=[lambda env: TextWrapper(env, "a/model")])
    assert len(set(envs.reset(options={"task": 0})[0])) == 1
    assert loaded == ["a/model"]
