"""Calls written as `<function=name><parameter=key>value</parameter></function>`.

Qwen3.5 and Qwen3-Coder write these. A value is bare text, so the tool's schema gives its type.
"""

import ast
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from tool_env.chat.messages import BadCall, ToolCall, ToolSchema

FORMAT = "<tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>"

# A value may hold other tags. It cannot open a function or a parameter, which keeps scans short.
_VALUE = r"(?:[^<]++|<(?!function=|parameter=|/parameter>\s*+(?:<parameter=|</function>)))*+"
_PARAMETER = re.compile(rf"<parameter=([^<>\n]++)>({_VALUE})</parameter>")
_FUNCTION = re.compile(rf"<function=([^<>\n]++)>((?:\s*+{_PARAMETER.pattern})*+)\s*+</function>")
FUNCTIONS = re.compile(rf"(?:\s*+{_FUNCTION.pattern})++\s*+")

_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def read_functions(block: str, tools: Sequence[ToolSchema]) -> list[ToolCall | BadCall]:
    if not FUNCTIONS.fullmatch(block):
        return [BadCall(f"a tag of the call is missing or out of place. Write {FORMAT}")]
    declared = {tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in tools}
    calls: list[ToolCall | BadCall] = []
    for function in _FUNCTION.finditer(block):
        name, arguments = function[1].strip(), {}
        for key, text in _PARAMETER.findall(function[0]):
            bare = text.removeprefix("\n").removesuffix("\n")
            arguments[key.strip()] = typed(bare, key.strip(), declared.get(name, {}))
        calls.append(ToolCall(name, arguments))
    return calls


def typed(text: str, key: str, parameters: dict[str, Any]) -> Any:
    """An argument's text as the type that its schema declares. It stays text if it is not one."""
    kinds = _kinds(parameters.get("properties", {}).get(key), parameters, depth=0)
    if kinds == {"string"}:
        return text
    try:
        value = _literal(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text
    kinds |= {"integer"} if "number" in kinds else set()
    fits = "string" not in kinds or _TYPES.get(type(value), "null") in kinds
    return value if fits and not isinstance(value, str) else text


def _literal(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError:  # some templates print a value as Python does: True, None, ['a']
        return msgspec.json.decode(json.dumps(ast.literal_eval(text.strip())))


def _kinds(schema: Any, root: dict[str, Any], depth: int) -> set[str]:
    """The JSON types that a schema allows, or none if it does not say."""
    if not isinstance(schema, dict) or depth > 4:
        return set()
    inner = [one for key in ("anyOf", "oneOf", "allOf") for one in schema.get(key, ())]
    if "$ref" in schema:
        inner.append(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2]))
    own = schema.get("type") or ["string" for one in schema.get("enum", ()) if isinstance(one, str)]
    return {*([own] if isinstance(own, str) else own)}.union(
        *(_kinds(one, root, depth + 1) for one in inner)
    )
