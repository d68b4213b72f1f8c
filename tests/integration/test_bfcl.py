"""`tool_calls` against the checker in the bfcl-eval package, on right and mutated calls."""

import copy
import importlib
import random
import sys
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest

from fakes import call, shared
from services import SERVICES
from tool_env import RewardArgs, load_tasks
from tool_env.rewards import tool_calls


@pytest.fixture
def reference(monkeypatch):
    monkeypatch.syspath_prepend(SERVICES / "bfcl")
    # Its table of models imports every provider's SDK, and the checker reads one flag from it.
    models = SimpleNamespace(
        MODEL_CONFIG_MAPPING=defaultdict(lambda: SimpleNamespace(underscore_to_dot=False))
    )
    monkeypatch.setitem(sys.modules, "bfcl_eval.constants.model_config", models)
    checker = importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")

    def verdict(metadata, calls, category):
        if category == "irrelevance":
            return not calls
        output = [{name: arguments} for name, arguments in copy.deepcopy(calls)]
        try:
            result = checker.ast_checker(
                metadata["functions"],
                output,
                metadata["possible_answers"],
                checker.Language.PYTHON,
                category,
                "any",
            )
        except (TypeError, AttributeError, KeyError):
            return None
        return result["valid"]

    return verdict


def draw(options, rng):
    """Arguments, or a dict inside them, from the options for each key."""

    def value(option):
        if isinstance(option, dict) and all(isinstance(one, list) for one in option.values()):
            return draw(option, rng)
        return [value(item) for item in option] if isinstance(option, list) else option

    picked = {key: rng.choice(values) for key, values in options.items() if values}
    return {key: value(option) for key, option in picked.items() if option != ""}


def mutated(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        value, key = (
            copy.copy(value),
            rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
        )
        if rng.random() < 0.75:
            value[key] = mutated(value[key], rng)
        elif rng.random() < 0.5:
            del value[key]
        else:
            value = value | {"extra": 1} if isinstance(value, dict) else value[::-1]
        return value
    choices = [None, "", [], {}, True, 1, [value], str(value)]
    if isinstance(value, str):
        choices += [
            value.upper(),
            value.replace(" ", "-"),
            f"{value}.",
            f"{value}x",
            value[:-1],
        ] * 2
    elif isinstance(value, int | float):
        choices += [float(value), int(value), value + 1, -value, bool(value)] * 2
    return rng.choice(choices)


def variations(metadata, rng):
    for round_number in range(60):
        calls = [
            (name, draw(allowed, rng))
            for answer in metadata["possible_answers"]
            for name, allowed in answer.items()
        ]
        rng.shuffle(calls)
        if round_number >= 56 or (round_number and not calls):
            extra = (metadata["functions"][0]["name"], {})
            calls = rng.choice(
                [calls[1:], calls * 2, [*calls, extra], [("other", one) for _, one in calls]]
            )
        elif round_number >= 10 and isinstance(changed := mutated(calls[0][1], rng), dict):
            calls[0] = (calls[0][0], changed)
        yield calls


@pytest.mark.parametrize("category", ["simple_python", "parallel", "irrelevance"])
def test_tool_calls_agrees_with_bfcls_checker(reference, category):
    rng, verdicts, differences = random.Random(0), Counter(), []
    for task in load_tasks(shared(f"tool_calls/bfcl/BFCL_v4_{category}.json")):
        for calls in variations(task.metadata, rng):
            reply = "".join(call(name, **arguments) for name, arguments in calls) or "I cannot."
            score = tool_calls(RewardArgs(task.metadata), [{"role": "assistant", "content": reply}])
            verdicts[expected := reference(task.metadata, calls, category)] += 1
            if score != bool(expected):
                differences.append((task.id, calls, expected, score.reason))
    print(
        f"{category}: {verdicts[True]} right, {verdicts[False]} wrong, {verdicts[None]} crash the reference"
    )
    assert min(verdicts[True], verdicts[False]) > 200
    assert differences == []
