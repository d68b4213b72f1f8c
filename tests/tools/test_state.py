import asyncio
import pickle
import sqlite3
import threading
import time

import pytest

from fakes import ScriptedEngine, call, collect, make_env, results, started, task
from tool_env import InputError, tool
from tool_env.errors import RewardError
from tool_env.rollouts import Collector
from tool_env.tools import ToolUnavailableError

OPEN = set()


class Cart:
    def __init__(self, task):
        self.items = task.metadata.setdefault("items", [])
        OPEN.add(self)

    @tool
    def put(self, item: str, seconds: float = 0) -> list:
        time.sleep(seconds)
        self.items.append(item)
        return self.items

    @tool
    async def count(self) -> int:
        return len(self.items)

    @tool(final=True)
    def pay(self) -> list:
        assert self.items, "the cart is empty"
        return self.put("receipt")

    def close(self):
        OPEN.remove(self)


def items(args, messages):
    return len(args.state.items)


@pytest.fixture(autouse=True)
def everything_is_closed():
    yield
    assert set() == OPEN


def test_calls_run_in_order_and_rewards_read_the_state():
    env = pickle.loads(pickle.dumps(make_env(tools=[Cart], rewards=[items])))
    assert env.reset()[0]["tools"][0]["function"]["parameters"]["required"] == ["item"]
    reply = call("put", item="a", seconds=0.05) + call("count") + call("put", item="b")
    assert results(env, reply) == ['["a"]', "1", '["a", "b"]']
    assert env.step("Done.")[1] == 2


def test_final_tool_ends_the_episode_only_when_it_succeeds():
    env = started(tools=[Cart], rewards=[items], termination_policy="max_turns")
    assert env.step(call("pay"))[2:4] == (False, False)
    _, score, terminated, _, info = env.step(call("put", item="a") + call("pay"))
    assert (score, terminated, info["stop_reason"]) == (2, True, "answered")


def test_no_state_leaks_between_episodes(smol):
    engine = ScriptedEngine(smol, [call("put", item="a"), "Done."])
    groups = collect(
        make_env([task(metadata={"items": ["x"]})] * 2, [Cart], [items]), engine, group_size=16
    )
    assert {one.reward for group in groups for one in group.trajectories} == {2}


def test_object_is_closed_on_reset_on_close_and_after_a_failure():
    env = started(tools=[Cart], rewards=[lambda args, messages: 1 / 0])
    env.reset()
    assert len(OPEN) == 1
    with pytest.raises(RewardError):
        env.step("Done.")
    assert not OPEN
    env.reset()
    env.close()


def test_objects_are_closed_when_the_collector_is_stopped_even_in_a_hung_call(smol):
    engine = ScriptedEngine(smol, [call("put", item="a", seconds=30)])

    async def main():
        stream = Collector(make_env(tools=[Cart]), engine, group_size=8).acollect()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream), 0.5)

    asyncio.run(main())
    assert len(engine.requests) == 8


def test_object_that_is_still_being_made_is_closed_once_it_is():
    release, closed = threading.Event(), threading.Event()

    class Slow(Cart):
        def __init__(self, task):
            release.wait()

        def close(self):
            closed.set()

    with pytest.raises(ToolUnavailableError, match=r"Slow\(task\) timed out"):
        started(tools=[Slow], tool_timeout=0.05)
    release.set()
    assert closed.wait(10)


def test_call_never_overtakes_one_that_timed_out():
    env = started(tools=[Cart], rewards=[items], tool_timeout=0.1)
    found = results(env, call("put", item="slow", seconds=0.5) + call("put", item="next"))
    assert ["timed out" in one for one in found] == [True, True]
    assert env.step("Done.")[1] == 1


def test_object_tied_to_its_thread_works_in_tools_and_rewards():
    class Notes:
        def __init__(self):
            self.db = sqlite3.connect(":memory:")

        @tool
        def ask(self) -> int:
            return self.db.execute("SELECT 7").fetchone()[0]

    env = started(tools=[Notes, Cart], rewards=[lambda args, messages: args.state["Notes"].ask()])
    assert results(env, call("ask")) == ["7"]
    assert env.step("Done.")[1] == 7


def test_mistakes_are_refused_at_the_start():
    class Needy(Cart):
        def __init__(self, task, database): ...

    for tools, message in [
        ([Cart, tool(lambda: 1, name="put")], "another tool is named 'put'"),
        ([Cart.put], "Give its class"),
        ([dict], "no @tool method"),
        ([Needy], "must take the task alone"),
    ]:
        with pytest.raises(InputError, match=message):
            make_env(tools=tools)
    with pytest.raises(InputError, match="cannot be cached"):
        tool(lambda self: 1, cache=True)
