import asyncio
import dataclasses
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from typing import Literal

import numpy
import pydantic
import pytest

from fakes import ROOT, add, call, echo, results, started
from tool_env import InputError, tool
from tool_env.tools.cache import CallCache
from tool_env.tools.dispatch import MAX_CALLS

ADD = call("add", a=1, b=2)


def test_schema_comes_from_the_signature_and_the_docstring():
    @tool
    def find(schema: str, json: "Literal['a', 'b']" = "a", limit: int = 3, _any=None) -> "Unknown":  # noqa: F821
        """Find things.

        Args:
            schema: What to find.
        """

    assert find.schema["function"] == {
        "name": "find",
        "description": "Find things.",
        "parameters": {
            "type": "object",
            "properties": {
                "schema": {"type": "string", "description": "What to find."},
                "json": {"type": "string", "enum": ["a", "b"], "default": "a"},
                "limit": {"type": "integer", "default": 3},
                "_any": {"default": None},
            },
            "required": ["schema"],
        },
    }


def test_tool_that_cannot_be_described_is_refused_with_its_line():
    def spread(*values: int): ...
    def odd(lock: threading.Thread): ...

    for function in (spread, odd):
        with pytest.raises(
            InputError, match=rf"test_dispatch.py:{function.__code__.co_firstlineno}: "
        ):
            tool(function)


def test_arguments_arrive_as_the_functions_own_types():
    class Point(pydantic.BaseModel):
        x: int

    @tool
    def move(point: Point, by: int, scale: int = pydantic.Field(2, gt=0)) -> int:
        return (point.x + by) * scale

    assert results(started(tools=[move]), call("move", point={"x": 1}, by="5")) == ["12"]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (call("ad", a=1), "Did you mean 'add'?"),
        (call("add", a=1), "argument `b` is missing. The tool is add(a, b)."),
        (call("add", a=1, b=2, c=3), "there is no argument `c`"),
        (call("add", a=1, b=2, field_0=3), "there is no argument `field_0`"),
        (call("add", a="x", b=2), "argument `a`: Input should be a valid integer"),
        (call("add", a=1.5, b=2), "argument `a`"),
        (call("add", a=True, b=2), "argument `a` must be a number"),
    ],
)
def test_models_mistake_is_an_observation_that_says_how_to_mend_it(reply, advice):
    (result,) = results(started(), reply)
    assert result.startswith("Error: ")
    assert advice in result


@pytest.mark.parametrize(
    "block",
    [
        "{'name': 'echo'}",
        "",
        "42",
        "null",
        "[[]]",
        "[" * 10_000,
        "[" * 10_000 + "]" * 10_000,
        *(
            f'{{"name": "echo", "arguments": {{"text": {value}}}}}'
            for value in ("9" * 5000, "NaN", "1e999", '"\\ud800"', "[" * 900 + "]" * 900)
        ),
        '{"name": "\\ud800"}',
        '{"name": "echo", "arguments": "\\"\\\\ud800\\""}',
        "\ud800",
    ],
    ids=lambda block: ascii(block[-20:]),
)
def test_p3_hostile_json_is_an_error_and_the_episode_can_be_saved(block):
    observation, _, terminated, truncated, _ = started().step(f"<tool_call>{block}</tool_call>")
    assert not terminated
    assert not truncated
    assert observation["messages"][-1]["content"].startswith("Error: ")
    assert len(observation["messages"][-1]["content"]) < 300
    assert json.loads(json.dumps(observation, ensure_ascii=False).encode()) == observation


def test_p4_call_runs_with_arguments_as_text_or_left_out():
    reply = '<tool_call>[{"name": "add", "arguments": "{\\"a\\": 1, \\"b\\": 2}"}, {"name": "ping"}]</tool_call>'
    assert results(started(tools=[add, tool(lambda: "pong", name="ping")]), reply) == ["3", "pong"]


def test_p5_good_call_runs_beside_a_bad_one():
    bad, good = results(started(), "<tool_call>{oops</tool_call>" + ADD)
    assert (bad[:6], good) == ("Error:", "3")


def test_p8_first_calls_run_and_the_model_is_told_of_the_rest():
    *ran, told = results(started(), "".join(call("add", a=n, b=0) for n in range(500)))
    assert ran == [str(n) for n in range(MAX_CALLS)]
    assert f"only the first {MAX_CALLS} calls" in told


def test_p8_every_openai_call_is_answered():
    function = {"name": "echo", "arguments": '{"text": "x"}'}
    calls = [{"id": f"id{n}", "function": function} for n in range(500)]
    answers = started().step({"role": "assistant", "tool_calls": calls})[0]["messages"][2:]
    assert [answer["tool_call_id"] for answer in answers] == [one["id"] for one in calls]
    assert sum(answer["content"] == "x" for answer in answers) == MAX_CALLS


def test_calls_of_a_turn_run_together_and_answer_in_order():
    together = threading.Barrier(3, timeout=10)

    @tool
    def meet(n: int) -> int:
        together.wait()
        return n

    assert results(started(tools=[meet]), "".join(call("meet", n=n) for n in range(3))) == [
        "0",
        "1",
        "2",
    ]


@dataclasses.dataclass
class Pair:
    a: int


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("é", "é"),
        ({"é": None}, '{"é": null}'),
        ([Pair(1)], '[{"a": 1}]'),
        (numpy.arange(2), "[0, 1]"),
        ("\ud800", "?"),
    ],
)
def test_result_is_text_or_json(value, text):
    assert results(started(tools=[tool(lambda: value, name="get")]), call("get")) == [text]


def test_long_result_is_cut_to_the_limit():
    (result,) = results(started(max_tool_response_chars=50), call("echo", text="x" * 99))
    assert (len(result), result[-5:]) == (50, "[cut]")
    assert results(started(max_tool_response_chars=None), call("echo", text="x" * 9999)) == [
        "x" * 9999
    ]


@pytest.mark.parametrize("error", [ValueError("no such id"), SystemExit(3), TimeoutError("slow")])
def test_tool_that_raises_is_an_observation(error):
    def plain() -> str:
        raise error

    async def awaited() -> str:
        raise error

    for result in results(started(tools=[plain, awaited]), call("plain") + call("awaited")):
        assert " raised " in result
        assert str(error) in result


def test_tool_past_its_timeout_is_an_observation():
    release = threading.Event()

    @tool
    def stuck() -> bool:
        return release.wait()

    @tool
    async def asleep() -> None:
        await asyncio.sleep(999)

    env = started(tools=[stuck, asleep, echo], tool_timeout=0.2)
    found = results(env, call("stuck") + call("asleep") + call("echo", text="ok"))
    release.set()
    assert ["timed out after 0.2 s" in result for result in found] == [True, True, False]


def test_r1_hung_calls_use_up_no_worker_and_let_the_process_exit():
    script = """
import threading
from fakes import add, call, results, started
def hang(): threading.Event().wait()
env = started(tools=[hang, add], tool_timeout=0.01, max_turns=9)
for _ in range(5): env.step(call("hang") * 32)
print(results(started(), call("add", a=1, b=2)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT / "tests",
        capture_output=True,
        timeout=60,
        check=True,
    )
    assert done.stdout == b"['3']\n"


def test_g7_changes_to_arguments_defaults_and_cached_results_reach_no_other_episode():
    made = []

    @tool(cache=True)
    def grow(items: list, seen: list = []) -> list:  # noqa: B006
        items.append(len(seen))
        seen.append(0)
        made.append(items)
        return items

    action = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "grow", "arguments": {"items": [1]}}}],
    }
    first = started(tools=[grow]).step(action)[0]
    made[0].append("changed later")
    assert started(tools=[grow]).step(action)[0] == first
    assert first["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"items": [1]}
    assert len(made) == 1
    assert results(started(tools=[grow]), call("grow", items=[2])) == ["[2, 0]"]


def test_g7_change_to_a_nested_argument_does_not_rewrite_the_conversation():
    def clear(box):
        box["items"].clear()

    function = {"name": "clear", "arguments": {"box": {"items": [1]}}}
    observation, *_ = started(tools=[clear]).step(
        {"role": "assistant", "tool_calls": [{"function": function}]}
    )
    assert observation["messages"][1]["tool_calls"][0]["function"] == function


def test_identical_calls_in_flight_are_made_once_and_failures_are_not_kept():
    made = []

    @tool(cache=True)
    async def flaky(n: int | bool) -> str:
        made.append(n)
        await asyncio.sleep(0.05)
        return repr(n) if len(made) > 1 else 1 / 0

    env = started(tools=[flaky])
    assert ["ZeroDivisionError" in one for one in results(env, call("flaky", n=1) * 3)] == [
        True
    ] * 3
    assert results(env, call("flaky", n=1) + call("flaky", n=True)) == ["1", "True"]
    assert made == [1, 1, True]


def test_cache_forgets_the_least_recently_used():
    cache, made = CallCache(max_characters=2500), []

    def get(key):
        job = Future()
        job.set_result(key * 1000)
        cache.get(key, lambda: made.append(key) or job)

    for key in "abacab":
        get(key)
    assert made == list("abcb")


def test_disk_cache_outlasts_the_tool_but_not_an_edit_to_it(tmp_path):
    made = []

    async def first(n: int) -> int:
        made.append(n)
        return n

    def edited(n: int) -> int:
        return -n

    tools = [tool(function, name="f", cache=tmp_path / "db") for function in (first, first, edited)]
    assert [results(started(tools=[one]), call("f", n=1)) for one in tools] == [
        ["1"],
        ["1"],
        ["-1"],
    ]
    assert made == [1]
    (tmp_path / "notes.txt").write_text("Not a database, and not to be overwritten.")
    with pytest.raises(InputError, match="not a database"):
        tool(edited, cache=tmp_path / "notes.txt")


def test_tools_made_by_one_function_do_not_share_results_on_disk(tmp_path):
    def greeter(language, word):
        @tool(name=language, cache=tmp_path / "db")
        def greet(who: str) -> str:
            return f"{word}, {who}"

        return greet

    env = started(tools=[greeter("english", "Hello"), greeter("german", "Hallo")])
    assert results(env, call("english", who="Ada")) == ["Hello, Ada"]
    assert results(env, call("german", who="Ada")) == ["Hallo, Ada"]


def test_lone_call_with_no_timeout_runs_on_the_callers_thread():
    def where(divisor: int) -> int:
        return threading.get_ident() // divisor

    env = started(tools=[where], tool_timeout=None)
    assert results(env, call("where", divisor=1)) == [str(threading.get_ident())]
    assert "ZeroDivisionError" in results(env, call("where", divisor=0))[0]


@pytest.mark.skipif(sys.platform != "linux", reason="needs each thread's CPU clock")
def test_calls_that_slow_each_other_are_timed_by_their_own_work():
    together = threading.Barrier(12, timeout=10)

    def compute(seconds: float) -> str:
        together.wait()
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(10_000))
        return "done"

    reply = call("compute", seconds=0.2) * 11 + call("compute", seconds=2)
    *quick, slow = results(started(tools=[compute], tool_timeout=1), reply)
    assert quick == ["done"] * 11
    assert "timed out" in slow
