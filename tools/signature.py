"""A function's signature and docstring, as a JSON schema and as a check on arguments."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Protocol

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from tool_env.chat.messages import ToolSchema, fresh

_CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
_PROBLEMS_SHOWN = 5


class ArgumentError(ValueError):
    """The model's arguments do not fit the tool. The message is written for the model."""


class Signature(Protocol):
    schema: ToolSchema
    text: str
    """Such as `add(a, b)`."""

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments to call the tool with. Raises `ArgumentError` if they do not fit."""


def signature_text(schema: ToolSchema) -> str:
    function = schema["function"]
    return f"{function['name']}({', '.join(function.get('parameters', {}).get('properties', ()))})"


class FunctionSignature:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        notes = {parameter.arg_name: parameter.description for parameter in doc.params}
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        fields: dict[str, Any] = {}
        # Fields are numbered, since a parameter may have a name that pydantic reserves.
        self._names: dict[str, str] = {}
        for key, parameter in inspect.signature(function).parameters.items():
            if key == "self":
                continue
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"the model passes arguments by name, so `{parameter}` cannot work")
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            if isinstance(kind, str):  # the return annotation is left unread: it is not enforced
                kind = eval(kind, namespace)
            field = pydantic.Field(alias=key)
            if notes.get(key):
                field = pydantic.Field(alias=key, description=notes[key])
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"field_{len(fields)}"] = (Annotated[kind, field], default)
            self._names[f"field_{len(self._names)}"] = key
        self.text = f"{name}({', '.join(self._names.values())})"
        self._model = pydantic.create_model(name, __config__=_CONFIG, **fields)
        self._validate = self._model.__pydantic_validator__.validate_python
        parameters = self._model.model_json_schema(schema_generator=_Untitled)
        self.schema: ToolSchema = {
            "type": "function",
            "function": {
                "name": name,
                "description": (doc.description or "").strip(),
                "parameters": {
                    "type": "object",
                    **{key: parameters[key] for key in _KEPT if key in parameters},
                },
            },
        }

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the function's own types, with its defaults filled in."""
        try:
            values = self._validate(fresh(arguments)).__dict__
        except RecursionError:
            raise self._error("the arguments are nested too deeply") from None
        except pydantic.ValidationError as error:
            problems = [_problem(item) for item in error.errors()[:_PROBLEMS_SHOWN]]
            raise self._error("; ".join(problems)) from None
        checked = {name: values[field] for field, name in self._names.items()}
        for name, value in arguments.items():
            if name not in checked:
                raise self._error(f"there is no argument `{name:.50}`")
            if type(value) is bool and type(checked[name]) in (int, float):
                raise self._error(f"argument `{name}` must be a number")
        return checked

    def _error(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{problem}. The tool is {self.text}.")


_KEPT = ("properties", "required", "$defs")


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every prompt would pay for them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _problem(error: Any) -> str:
    name = ".".join(map(str, error["loc"]))[:50]
    if error["type"] == "missing":
        return f"argument `{name}` is missing"
    if error["type"] == "extra_forbidden":
        return f"there is no argument `{name}`"
    return f"argument `{name}`: {error['msg']}"
