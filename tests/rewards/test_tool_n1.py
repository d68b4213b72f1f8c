import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes import json_lines, shared
from tool_env import InputError
from tool_env.rewards import tool_n1_score
from tool_env.rewards.tool_n1 import VARIANTS

F, G = {"name": "f", "arguments": {"a": 1, "b": 2}}, {"name": "g", "arguments": {}}


def reply(calls):
    return f"<think>Hm.</think><tool_call>{json.dumps(calls)}</tool_call>"


@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_are_the_references(variant):
    rows = json_lines(shared("tool_calls/tool_n1_scores.jsonl"))
    scores = [
        (tool_n1_score(row["reply"], row["ground_truth"], variant), row["scores"][variant])
        for row in rows
    ]
    assert [pair for pair in scores if pair[1] is not None and pair[0] != pair[1]] == []


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (reply([G, F]), 1),
        (reply(json.dumps([F, G])), 1),
        (reply([F, G, G]), 0),
        (reply([F]), 0),
        (reply([{"name": "f", "arguments": {"a": 1.0, "b": 2}}, G]), 0),
        (reply([F, G]).removeprefix("<think>Hm.</think>"), 0),
        (reply([F, G]) + "<think></think>", 0),
        (reply([F, G]) + "<tool_call>[]</tool_call>", 0),
    ],
)
def test_strict_needs_the_exact_calls_after_one_think_block(text, value):
    assert tool_n1_score(text, [F, G]) == value


@pytest.mark.timeout(20)
@pytest.mark.parametrize("variant", VARIANTS)
def test_what_crashes_the_reference_is_wrong(variant):
    nested = [f'{{"name": "f", "arguments": {"[" * n}{"]" * n}}}' for n in range(900, 1010, 3)]
    for block in ["42", "null", "[" * 100_000, "9" * 5000, "<tool_call>" * 100_000, *nested]:
        assert tool_n1_score(f"<think></think><tool_call>{block}</tool_call>", [F], variant) <= 0.4


@pytest.mark.parametrize("truth", ["{", "5", None, [{"name": "f"}], [3]])
def test_broken_ground_truth_is_an_error(truth):
    with pytest.raises(InputError, match="ground truth"):
        tool_n1_score(reply([]), truth)


calls = st.lists(
    st.fixed_dictionaries(
        {
            "name": st.sampled_from("fg"),
            "arguments": st.dictionaries(st.sampled_from("ab"), st.integers(0, 2)),
        }
    ),
    max_size=4,
)


@given(calls, st.data())
def test_order_is_free_and_repeats_count(truth, data):
    assert tool_n1_score(reply(data.draw(st.permutations(truth))), json.dumps(truth)) == 1
    assert tool_n1_score(reply([*truth, *truth[:1]]), truth) == (not truth)
