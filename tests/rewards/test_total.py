import threading

import pytest

from fakes import call, make_env, started, task
from tool_env import InputError, Score, reward
from tool_env.errors import RewardError


def constant(name, value, **settings):
    return reward(lambda args, messages: value, name=name, **settings)


def test_total_is_the_weighted_sum_and_the_parts_are_unweighted():
    rewards = [
        constant("a", Score(0.5, "because"), weight=4),
        constant("b", True, precondition=True),
    ]
    _, score, _, _, info = started(rewards=rewards).step("3")
    assert (score, info["rewards"], info["reasons"]) == (3, {"a": 0.5, "b": 1}, {"a": "because"})


def test_failed_precondition_makes_the_total_zero():
    rewards = [constant("a", 5), constant("b", 0, precondition=True)]
    assert started(rewards=rewards).step("3")[1] == 0


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "1", [1], 10**400])
def test_reward_that_is_not_a_finite_number_raises(value):
    with pytest.raises(RewardError, match=r"test_total.py:\d+: reward 'a' returned"):
        started(rewards=[constant("a", value)]).step("3")


def test_reward_that_raises_or_times_out_raises():
    release = threading.Event()
    with pytest.raises(RewardError, match="raised KeyError: 'key'"):
        started(rewards=[lambda args, messages: args.metadata["key"]]).step("3")
    with pytest.raises(RewardError, match="timed out"):
        started(rewards=[lambda args, messages: release.wait()], reward_timeout=0.05).step("3")
    release.set()


def test_messages_end_with_the_models_own():
    env = started(rewards=[lambda args, messages: messages[-1]["role"] == "assistant"], max_turns=1)
    observation, score, *_ = env.step(call("echo", text="x"))
    assert (observation["messages"][-1]["role"], score) == ("tool", 1)


def test_g7_reward_cannot_change_what_others_see():
    def greedy(args, messages):
        messages[0].pop("content")
        return args.metadata["items"].pop() + args.variables.pop("n")

    given = task(metadata={"items": [1]}, variables={"n": 2})
    env = make_env([given], rewards=[greedy, reward(greedy, name="again")])
    for _ in range(2):
        env.reset()
        observation, score, *_ = env.step("3")
        assert (score, observation["messages"][0]["content"]) == (6, "What is 1 + 2?")


def test_wrong_signature_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"test_total.py:\d+: .* \(args, messages\)"):
        reward(lambda messages: 1)
