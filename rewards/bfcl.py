"""The rules of the Berkeley Function Calling Leaderboard's checker, for Python functions.

A possible answer is `{function: {argument: [allowed values]}}`, where "" allows leaving it out.
"""

from typing import Any

from tool_env.chat.messages import ToolCall, as_json
from tool_env.errors import InputError
from tool_env.rewards.exact_calls import wrong_count

TYPES: dict[str, type] = {"string": str, "any": str, "integer": int, "float": float}
TYPES |= {"boolean": bool, "array": list, "tuple": list, "dict": dict}

_IGNORED = str.maketrans("'", '"', " ,./-_*^")


def difference(calls: list[ToolCall], answers: Any, functions: Any) -> str | None:
    """Why the calls fit none of the possible answers, or None if they fit."""
    if len(calls) != len(answers):
        return wrong_count(len(calls), len(answers))
    left = list(calls)
    for name, allowed, parameters in _specified(answers, functions):
        # As in BFCL, each answer takes the first call that fits, and the choice is not revisited.
        problems = {
            position: _problem(call.arguments, allowed, parameters)
            for position, call in enumerate(left)
            if call.name == name
        }
        fitting = [position for position, problem in problems.items() if problem is None]
        if not fitting:
            return next(iter(problems.values()), f"a call of `{name}` is missing")
        del left[fitting[0]]
    return None


def right_calls(answers: Any, functions: Any) -> list[ToolCall]:
    """Calls that fit, if any can."""
    calls = []
    for name, allowed, parameters in _specified(answers, functions):
        arguments = {}
        for key, options in allowed.items():
            if "" not in options or key in parameters.get("required", ()):
                schema = parameters["properties"].get(key)
                values = [_example(option) for option in options]
                fitting = [one for one in values if schema and _fits(one, options, schema)]
                arguments[key] = (fitting or values or [None])[0]
        calls.append(ToolCall(name, arguments))
    return calls


def _specified(answers: Any, functions: Any) -> list[tuple[str, dict[str, list[Any]], Any]]:
    """Each expected call's name, allowed values and declared parameters."""
    try:
        declared = {function["name"]: function["parameters"] for function in reversed(functions)}
        specified = [
            (name, {key: [*options] for key, options in allowed.items()}, declared[name])
            for ((name, allowed),) in (answer.items() for answer in answers)
        ]
        kinds = {one["type"] for *_, own in specified for one in own["properties"].values()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the possible answers do not fit the functions ({error!r})") from None
    if other := kinds - TYPES.keys():
        raise InputError(f"only BFCL's Python types can be checked, not {min(other)!r}")
    return specified


def _example(option: Any) -> Any:
    """A value that an option allows. A dict in it lists the options for each of its keys."""
    if isinstance(option, list):
        return [_example(item) for item in option]
    if isinstance(option, dict) and all(isinstance(one, list) and one for one in option.values()):
        return {key: options[0] for key, options in option.items() if "" not in options}
    return option


def _problem(
    arguments: dict[str, Any], allowed: dict[str, list[Any]], parameters: Any
) -> str | None:
    needed = [key for key, options in allowed.items() if "" not in options]
    for key in (*parameters.get("required", ()), *needed):
        if key not in arguments:
            return f"argument `{key}` is missing"
    for key, value in arguments.items():
        if key not in allowed or key not in parameters["properties"]:
            return f"argument `{key:.80}` is not expected"
        if not _fits(value, allowed[key], parameters["properties"][key]):
            options = " or ".join(as_json(one) for one in allowed[key] if one != "") or "none"
            return f"argument `{key}` is {value!r:.80}, expected {options:.120}"
    return None


def _fits(value: Any, options: list[Any], schema: dict[str, Any]) -> bool:
    kind = TYPES[schema["type"]]
    item_kind = TYPES.get(schema.get("items", {}).get("type")) if kind is list else None
    if kind is float and type(value) is int and abs(value) < 1e308:
        value = float(value)
    if _written_type(options) not in (None, kind):
        # The answer is not of the declared type, as for a variable's name, and is taken literally.
        typed = type(value) is _written_type(options) or _is_typed(value, kind, item_kind, options)
        return typed and value in options
    if not _is_typed(value, kind, item_kind, options):
        return False
    if kind is dict:
        return any(_dict_fits(value, option) for option in options)
    if item_kind is dict:
        return any(
            len(value) == len(option) and all(map(_dict_fits, value, option)) for option in options
        )
    if kind is list:
        return [*map(_loose, value)] in [[*map(_loose, option)] for option in options]
    return _loose(value) in map(_loose, options)


def _is_typed(value: Any, kind: type, item_kind: type | None, options: list[Any]) -> bool:
    return type(value) is kind and (
        item_kind is None
        or any(
            type(option) is not list
            or all(type(item) in (item_kind, _written_type(option)) for item in value)  # type: ignore[attr-defined]
            for option in options
        )
    )


def _written_type(options: list[Any]) -> type | None:
    return next((type(option) for option in options if option != ""), None)


def _dict_fits(value: Any, option: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(option, dict)
        and all(_loose(item) in map(_loose, option.get(key, ())) for key, item in value.items())
        and all(key in value or "" in options for key, options in option.items())
    )


def _loose(value: Any) -> Any:
    """Text without the case, spaces and punctuation that BFCL ignores."""
    return value.translate(_IGNORED).lower() if isinstance(value, str) else value
