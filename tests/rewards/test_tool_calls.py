import json

import pytest

from fakes import call, started, task
from tool_env.chat import ToolCall
from tool_env.rewards import tool_calls

PROPERTIES = {"city": {"type": "string"}, "days": {"type": "float"}, "unit": {"type": "string"}}
FUNCTIONS = [{"name": "weather", "parameters": {"properties": PROPERTIES, "required": ["city"]}}]
ANSWERS = [
    {"weather": {"city": ["New York", "NYC"], "days": [2.0, ""]}},
    {"weather": {"city": ["Oslo"], "unit": ["C"]}},
]
OSLO = call("weather", city="Oslo", unit="C")


def ending(metadata, reply, **options):
    given = task(metadata=metadata, declared_tools=[])
    _, score, _, _, info = started([given], rewards=[tool_calls], **options).step(reply)
    return score, info["reasons"]["tool_calls"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (OSLO + call("weather", city="new-york", days=2), "the calls match"),
        (call("weather", city="NYC") + OSLO, "the calls match"),
        (OSLO, "there is 1 call, expected 2"),
        (call("weather", city="NYC") + call("weather", city="Oslo"), "argument `unit` is missing"),
        (call("weather", city="NYC", days="2") + OSLO, "argument `days` is '2', expected 2.0"),
        (call("weather", city="NYC", unit="C") + OSLO, "argument `unit` is not expected"),
        (call("weather", city="NYC") + call("climate"), "a call of `weather` is missing"),
    ],
)
def test_possible_answers(reply, reason):
    metadata = {"possible_answers": ANSWERS, "functions": FUNCTIONS}
    assert ending(metadata, reply) == (reason == "the calls match", reason)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("I cannot, so I write no <tool_call> block.", 1),
        (f"<think>{OSLO}</think><tool_call>[]</tool_call>", 1),
        (OSLO, 0),
        ("<tool_call>{oops</tool_call>", 0),
        (OSLO[:30], 0),
        ("<think>Let me see", 0),
    ],
)
def test_irrelevance_needs_a_finished_reply_with_no_call(reply, value):
    assert ending({"possible_answers": [], "functions": FUNCTIONS}, reply)[0] == value


def test_ground_truth_is_matched_in_any_format():
    truth = [{"name": "f", "arguments": {"a": 1}}, {"name": "g", "arguments": {}}]
    metadata = {"ground_truth": json.dumps(truth)}
    functions = [{"function": {**one, "arguments": json.dumps(one["arguments"])}} for one in truth]
    for reply in (
        call("g") + call("f", a=1),
        f"<tool_call>{json.dumps(truth)}</tool_call>",
        {"role": "assistant", "tool_calls": functions},
    ):
        assert ending(metadata, reply)[0] == 1
    assert ending(metadata, "f g", parser=lambda *_: [ToolCall(**one) for one in truth])[0] == 1
    assert ending(metadata, call("g") + call("f", a=1.0)) == (0, "argument `a` is 1.0, expected 1")
