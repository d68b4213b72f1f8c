import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import call
from tool_env.chat import BadCall, ToolCall, parse_calls
from tool_env.chat.parser import prose

TAGS = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
tricky_text = st.lists(
    st.sampled_from([*TAGS, '"', "\\", "\n", "{", "}"]) | st.text(max_size=4)
).map("".join)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | tricky_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(tricky_text, inner, max_size=3),
    max_leaves=5,
)
calls = st.builds(ToolCall, tricky_text, st.dictionaries(tricky_text, values, max_size=3))


@given(st.lists(calls, max_size=3), st.booleans(), st.sampled_from([None, 2]))
def test_written_calls_parse_back(written, as_list, indent):
    objects = [{"name": one.name, "arguments": one.arguments} for one in written]
    blocks = [json.dumps(value, indent=indent) for value in ([objects] if as_list else objects)]
    reply = "<think>Hm.</think>" + 'and "so"'.join(
        f"<tool_call>\n{b}\n</tool_call>" for b in blocks
    )
    assert parse_calls(reply) == written


@given(tricky_text)
def test_any_text_gives_calls_or_problems(reply):
    assert all(isinstance(one, ToolCall | BadCall) for one in parse_calls(reply))
    assert len(prose(reply)) <= len(reply)


@pytest.mark.parametrize("text", [*TAGS, 'a "</tool_call>" b', "\\", call("inner")])
def test_p1_tags_inside_a_string_argument_are_text(text):
    reply = call("echo", text=text) + call("next")
    assert parse_calls(reply) == [ToolCall("echo", {"text": text}), ToolCall("next", {})]


@pytest.mark.parametrize(
    "thought", ["<think>{}</think>", "{}</think>", "<think></think><think>{}</think>"]
)
def test_p2_call_inside_think_does_not_count(thought):
    assert parse_calls(thought.format(call("no")) + call("yes")) == [ToolCall("yes", {})]


def test_p2_call_inside_unclosed_think_does_not_count():
    assert parse_calls(call("yes") + "<think>" + call("no")) == [ToolCall("yes", {})]


@pytest.mark.parametrize(
    ("rest", "arguments"),
    [
        (', "arguments": "{\\"a\\": 1}"', {"a": 1}),
        ("", {}),
        (', "arguments": null', {}),
        (', "arguments": ""', {}),
    ],
)
def test_p4_arguments_may_be_json_text_or_left_out(rest, arguments):
    assert parse_calls(f'<tool_call>{{"name": "f"{rest}}}</tool_call>') == [
        ToolCall("f", arguments)
    ]


def test_arguments_under_another_key_are_not_dropped():
    (bad,) = parse_calls('<tool_call>{"name": "f", "parameters": {"a": 1}}</tool_call>')
    assert '"arguments"' in bad.problem


def test_large_integers_stay_exact():
    assert parse_calls(call("f", n=10**30 + 1))[0].arguments["n"] == 10**30 + 1


def test_unclosed_block_is_not_a_call():
    assert parse_calls('<tool_call>{"name": "f"}') == []
    assert parse_calls("I will use <tool_call> tags: " + call("f")) == [ToolCall("f", {})]


def test_stray_quote_does_not_swallow_the_next_block():
    bad, good = parse_calls('<tool_call>{"name": "f}</tool_call>' + call("g", text='"'))
    assert isinstance(bad, BadCall)
    assert good == ToolCall("g", {"text": '"'})


@pytest.mark.parametrize(
    "piece",
    [
        *TAGS,
        '<tool_call>"',
        '<tool_call>\\"</tool_call>',
        '<tool_call>{"a": "',
        '<tool_call>"</tool_call>',
        "<tool_call><function=f><parameter=a>",
        "<tool_call><function=f><parameter=a></tool_call>",
    ],
)
@pytest.mark.timeout(20)  # a quadratic scan of a megabyte takes minutes
def test_p7_a_megabyte_of_tags_is_read_in_one_pass(piece):
    reply = piece * (1_000_000 // len(piece)) + "</tool_call>"
    assert not any(isinstance(one, ToolCall) for one in parse_calls(reply))
