import asyncio
import functools
import itertools
import statistics
import subprocess
import sys

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import ROOT, ScriptedEngine, call, collect, length, make_env, play, task
from tool_env import InputError, reward, tool
from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.chat.tokens import Tokens
from tool_env.chat.vocabulary import Vocabulary
from tool_env.errors import EngineError
from tool_env.rollouts import Collector, Sampling
from tool_env.rollouts.advantages import advantages
from tool_env.tools import ToolUnavailableError

ADD = call("add", a=1, b=2)


def test_p6_cut_reply_runs_no_call_and_is_scored(smol):
    ran = []

    @tool
    def note() -> str:
        return ran.append(1)

    reply = call("note") + " and so on" * 50
    trajectory, _ = play(smol, [reply], make_env(tools=[note]), sampling=Sampling(max_tokens=40))
    assert call("note") in trajectory.messages[-1]["content"]
    assert (ran, trajectory.stop_reason, len(trajectory.completion_ids)) == ([], "max_tokens", 40)
    assert trajectory.reward == len(trajectory.messages[-1]["content"])


def test_g1_result_that_overflows_ends_the_episode_scored(smol):
    @tool
    def flood() -> str:
        return "word " * 700

    trajectory, engine = play(
        smol, [call("flood")], make_env(tools=[flood]), max_context_window=400
    )
    assert (trajectory.stop_reason, trajectory.reward) == ("max_context_window", len(call("flood")))
    assert len(engine.requests) == 1
    assert set(trajectory.loss_mask) == {1}


def test_g1_no_request_is_larger_than_the_context(smol):
    whole, _ = play(smol, [ADD, "3 it is"])
    size = len(whole.prompt_ids) + len(whole.completion_ids)
    for window in range(size - 8, size + 1):
        trajectory, engine = play(smol, [ADD, "3 it is"], max_context_window=window)
        assert {len(one.prompt_ids) + one.max_tokens for one in engine.requests} == {window}
        assert trajectory.stop_reason == ("answered" if window == size else "max_context_window")
        assert trajectory.loss_mask[-1] == 1


def test_g2_overlong_prompt_is_reported_by_name_and_the_others_run(smol):
    env = make_env([task("word " * 900, id="wordy"), task()])
    long, short = collect(env, ScriptedEngine(smol, ["3"], context_window=800), group_size=2)
    assert [one.reward for one in long.trajectories + short.trajectories] == [None, None, 1, 1]
    assert "task wordy: the prompt has" in long.trajectories[0].error


def test_g3_each_episode_and_turn_has_its_own_seed(smol):
    def seeds(seed):
        engine = ScriptedEngine(smol, [ADD, "3"])
        collect(make_env([task(), task()]), engine, group_size=4, sampling=Sampling(seed=seed))
        return {request.seed for request in engine.requests}

    assert len(seeds(0)) == 16
    assert seeds(0) == seeds(0)
    assert not seeds(0) & seeds(1)
    assert seeds(None) == {None}


@pytest.mark.parametrize("part", ["engine", "tool", "reward"])
def test_g4_failed_episode_is_left_out_of_the_baseline(smol, part):
    counters = {name: itertools.count() for name in ("engine", "tool", "reward")}
    sizes = itertools.count(1)

    def unless_broken(name, error, value):
        if next(counters[name]) == 5 and name == part:
            raise error("it is down")
        return value

    @tool
    def fetch() -> str:
        return unless_broken("tool", ToolUnavailableError, "ok")

    @reward
    def checked(args, messages):
        return unless_broken("reward", KeyError, length(args, messages))

    script = [
        lambda _: unless_broken("engine", EngineError, call("fetch")),
        lambda _: "x" * next(sizes),
    ]
    env = make_env(tools=[fetch], rewards=[checked])
    (group,) = collect(env, ScriptedEngine(smol, script), group_size=16)
    (failed,) = [one for one in group.trajectories if one.reward is None]
    assert (failed.advantage, failed.stop_reason) == (None, "error")
    assert "it is down" in failed.error
    scored = [one for one in group.trajectories if one is not failed]
    values = [one.reward for one in scored]
    mean, deviation = statistics.mean(values), statistics.stdev(values)
    assert [one.advantage for one in scored] == pytest.approx(
        [(r - mean) / (deviation + 1e-6) for r in values]
    )


@pytest.mark.parametrize("estimator", ["grpo", "dr_grpo", "rloo"])
@pytest.mark.parametrize("rewards", [[0.1, 0.1, 0.1], [0.7], [0.3, None], [None]])
def test_g5_equal_rewards_give_exact_zeros(rewards, estimator):
    assert advantages(rewards, estimator) == [None if one is None else 0.0 for one in rewards]


@given(st.lists(st.floats(-100, 100), min_size=2, max_size=20))
def test_advantages_follow_their_definitions(rewards):
    mean, deviation = statistics.fmean(rewards), statistics.stdev(rewards)
    others = [(sum(rewards) - one) / (len(rewards) - 1) for one in rewards]
    expected = {
        "grpo": [(one - mean) / (deviation + 1e-6) for one in rewards],
        "dr_grpo": [one - mean for one in rewards],
        "rloo": [one - other for one, other in zip(rewards, others, strict=True)],
    }
    for estimator, values in expected.items():
        assert advantages(rewards, estimator) == pytest.approx(values, abs=1e-6)


@given(st.lists(st.tuples(st.text(), st.lists(st.integers(2, 999), min_size=1)), min_size=1))
def test_mask_and_logprobs_line_up_with_the_sampled_ids(smol, turns):
    tokens, expected = Tokens(template_of(smol), Prompt([20], ""), 10**6, 10**6), []
    for result, sampled in turns:
        prompt = tokens.next_prompt
        tokens.add_reply(sampled, [-float(one) for one in sampled])
        assert tokens.prompt_ids + tokens.completion_ids == prompt + sampled
        expected += [0] * (len(prompt) - 1 - len(expected)) + [1] * len(sampled)
        tokens.insert(task().messages[0], [{"role": "tool", "content": result}], [])
    assert tokens.loss_mask == expected
    pairs = zip(tokens.completion_ids, expected, strict=True)
    assert tokens.logprobs == [-one * bit for one, bit in pairs]


@functools.cache
def template_of(tokenizer):
    return ChatTemplate(Vocabulary(tokenizer))


def test_g6_identical_tasks_are_two_groups(smol):
    sizes = itertools.count(1)
    engine = ScriptedEngine(smol, [lambda _: "x" * next(sizes)])
    groups = collect(make_env([task(id="same"), task(id="same")]), engine, group_size=2)
    places = [
        (one.task_id, one.group, one.sample) for group in groups for one in group.trajectories
    ]
    assert places == [("same", 0, 0), ("same", 0, 1), ("same", 1, 0), ("same", 1, 1)]
    assert [sum(one.advantage for one in group.trajectories) for group in groups] == [0, 0]


def test_slow_episode_holds_back_no_other_group(smol):
    others_done, arrivals = asyncio.Event(), itertools.count()

    async def reply(request):
        if next(arrivals) == 0:
            await others_done.wait()
        return "3"

    async def main():
        order = []
        env, engine = make_env([task()] * 10), ScriptedEngine(smol, [reply])
        async with Collector(env, engine, group_size=2, concurrency=2) as collector:
            async for group in collector.acollect():
                order.append(group.trajectories[0].group)
                if len(order) == 9:
                    others_done.set()
        return order

    assert asyncio.run(main()) == [*range(1, 10), 0]


def test_leaving_early_stops_the_episodes(smol):
    engine = ScriptedEngine(smol, ["3"])
    with Collector(make_env([task()] * 500), engine, group_size=2, concurrency=4) as collector:
        next(collector.collect())
        stream = collector.collect([7])
        assert next(stream).trajectories[0].group == 7
    assert len(engine.requests) < 30


def test_collect_works_inside_a_running_loop(smol):
    async def notebook_cell():
        return play(smol, [ADD, "3"])[0].reward

    assert asyncio.run(notebook_cell()) == 1


def test_wrapper_that_would_be_ignored_is_refused(smol):
    made = gym.make("tool_env/ToolUse-v0", tasks=[task()], rewards=[length])
    assert play(smol, ["3"], made)[0].reward == 1
    with pytest.raises(InputError, match="TransformReward would have no effect"):
        play(smol, ["3"], gym.wrappers.TransformReward(made, abs))


def test_process_exits_with_a_stream_left_open():
    script = (
        "from fakes import *\nengine = ScriptedEngine(tokenizer_of('smollm2'), ['3'])\n"
        "stream = Collector(make_env([task()] * 99), engine).collect()\nprint(next(stream).trajectories[0].reward)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT / "tests",
        capture_output=True,
        timeout=60,
        check=True,
    )
    assert done.stdout == b"1.0\n"


def test_stream_left_open_at_exit_closes_its_episodes():
    script = """
from fakes import *
class Desk:
    def __init__(self, task): print("opened")
    @tool
    def look(self): return "."
    def close(self): print("closed")
replies = iter(["3"])
engine = ScriptedEngine(tokenizer_of("smollm2"), [lambda _: next(replies, asyncio.sleep(99))])
stream = Collector(make_env([task()] * 3, [Desk]), engine, group_size=1).collect()
next(stream)
"""
    words = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tests", text=True)
    assert words.count("closed") == words.count("opened") > 1
