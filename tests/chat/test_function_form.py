import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import echo
from tool_env import tool
from tool_env.chat import BadCall, ToolCall, parse_calls


@tool
def mixed(
    text: str,
    number: float,
    maybe: str | None,
    either: int | str,
    choice: Literal["1", "2"],
    items: list,
    free,
): ...


def written(name, /, **values):
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("text", "007", "007"),
        ("text", "None", "None"),
        ("text", '"quoted"', '"quoted"'),
        ("number", "5", 5),
        ("number", "five", "five"),
        ("maybe", "None", None),
        ("maybe", "12", "12"),
        ("either", "12", 12),
        ("either", "true", "true"),
        ("choice", "1", "1"),
        ("items", json.dumps([1, "a"]), [1, "a"]),
        ("free", "True", True),
    ],
)
def test_value_is_typed_by_the_schema(key, text, value):
    (parsed,) = parse_calls(written("mixed", **{key: text}), [mixed.schema])
    assert repr(parsed.arguments) == repr({key: value})


PIECES = [
    "</tool_call>",
    "<tool_call>",
    "<think>",
    "</think>",
    "</parameter>x",
    "\n",
    " ",
    '"',
    "<",
    "1",
]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1, max_size=3))
def test_text_parses_back_with_its_tags_and_white_space(texts):
    reply = "\n".join(written("echo", text=text) for text in texts)
    assert parse_calls(reply, [echo.schema]) == [ToolCall("echo", {"text": text}) for text in texts]


@pytest.mark.parametrize("tag", ["</parameter>", "</function>"])
def test_missing_tag_is_a_bad_call_that_spares_the_next(tag):
    bad, good = parse_calls(written("f", a=1, b=2).replace(tag, "", 1) + written("g"))
    assert isinstance(bad, BadCall)
    assert good == ToolCall("g", {})
