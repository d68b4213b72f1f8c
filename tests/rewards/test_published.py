import pytest

from fakes import json_lines, shared
from tool_env import RewardArgs
from tool_env.rewards import accuracy_jaro_winkler, exact_match


def score(reward, expected, reply):
    return reward(
        RewardArgs(metadata={"expected_answer": expected}),
        [{"role": "assistant", "content": reply}],
    )


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("FINAL ANSWER:\n  20 may 1986 \nMore.", 1),
        ("Final Answer: 20 May 1987", 1),
        ("<think>Final Answer: 20 May 1986\n</think>Final Answer: no", 1),
        ("Final Answer: May 20, 1986", 0),
        ("20 May 1986", 0),
    ],
)
def test_original_scorer_keeps_its_faults(reply, value):
    assert score(accuracy_jaro_winkler, "20 May 1986", reply) == value


def test_original_scorer_has_its_known_error_rates():
    cases = json_lines(shared("answers/cases.jsonl"))
    for correct, rate in ((False, 0.39), (True, 0.50)):
        scores = [
            score(accuracy_jaro_winkler, one["expected_answer"], one["reply"])
            for one in cases
            if one["correct"] == correct
        ]
        assert sum(value != correct for value in scores) / len(scores) == pytest.approx(
            rate, abs=0.01
        )


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("<answer>no</answer> <answer>\nthe  Beatles! </answer>", 1),
        ("<answer>Fab Four</answer>", 1),
        ("<answer>Beatles</answer><answer>no</answer>", 0),
        ("<answer>Beatles band</answer>", 0),
        ("<answer>Beatles", 0),
    ],
)
def test_exact_match_reads_the_last_block(reply, value):
    assert score(exact_match, ["The Beatles", "Fab Four"], reply) == value
