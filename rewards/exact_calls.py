"""Compare calls with a ground truth exactly: order is free, repeats count, and 1 is not 1.0."""

import json
from collections import Counter
from typing import Any

from tool_env.errors import InputError
from tool_env.rewards.reward import RewardArgs

_SORTED = json.JSONEncoder(sort_keys=True, check_circular=False)


def ground_truth(args: RewardArgs) -> list[Any]:
    if "ground_truth" not in args.metadata:
        raise InputError("the task's metadata has no `ground_truth`")
    return expected_calls(args.metadata["ground_truth"])


def expected_calls(value: Any) -> list[Any]:
    """A ground truth as a list of calls. A broken one is the task's fault."""
    calls = as_list(value)
    if calls is None or not are_calls(calls):
        raise InputError(
            "the ground truth must be a list of calls, each with `name` and `arguments`, "
            f"not {value!r:.80}"
        )
    return calls


def as_list(value: Any) -> list[Any] | None:
    """A list, from a list or one object, or from JSON text of either, encoded once or twice."""
    try:
        for _ in range(2):
            if isinstance(value, str):
                value = json.loads(value)
    except (ValueError, RecursionError):
        return None
    if isinstance(value, dict):
        return [value]
    return value if isinstance(value, list) else None


def are_calls(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and {"name", "arguments"} <= item.keys() for item in items)


def difference(calls: list[Any], expected: list[Any]) -> str | None:
    """Why the calls are not the expected ones, or None if they are."""
    if not are_calls(calls):
        return "each call needs `name` and `arguments`"
    try:
        made, wanted = (
            sorted([_text([one["name"], one["arguments"]]) for one in side])
            for side in (calls, expected)
        )
        if made == wanted:
            return None
        if len(calls) != len(expected):
            return wrong_count(len(calls), len(expected))
        name, arguments = json.loads(next(iter(Counter(made) - Counter(wanted))))
        lacking = [json.loads(text) for text in Counter(wanted) - Counter(made)]
        for other, values in lacking:
            if other == name:
                return _argument_difference(arguments, values)
        return f"the call is of {_text(name):.80}, expected {_text(lacking[0][0])}"
    except RecursionError:  # just shallow enough to read, and too deep to write
        return "the arguments are nested too deeply"


def wrong_count(made: int, expected: int) -> str:
    return f"there {'is 1 call' if made == 1 else f'are {made} calls'}, expected {expected}"


def _argument_difference(given: Any, wanted: Any) -> str:
    if isinstance(given, dict) and isinstance(wanted, dict):
        for key in wanted | given:
            if key not in given:
                return f"argument `{key}` is missing"
            if key not in wanted:
                return f"argument `{key:.80}` is not expected"
            if _text(given[key]) != _text(wanted[key]):
                value, expected = _text(given[key]), _text(wanted[key])
                return f"argument `{key}` is {value:.80}, expected {expected:.80}"
    return f"the arguments are {_text(given):.80}, expected {_text(wanted):.80}"


def _text(value: Any) -> str:
    return _SORTED.encode(value)
