"""Read config.yml and `--set` overrides, remembering where each key was written."""

import typing
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic
import yaml

from tool_env.errors import InputError, unknown
from tool_env.files import open_text
from tool_env.project.config import Config

_MAX_CHARACTERS = 1_000_000
_MAX_VALUES = 10_000  # aliases can make a short file expand without end


@dataclass(frozen=True, slots=True)
class ConfigFile:
    path: Path
    config: Config
    places: dict[str, str]

    def where(self, key: str) -> str:
        """Where a dotted key, or else the section that should hold it, was written."""
        return _where(key, self.places, self.path)

    def beside(self, name: str) -> Path:
        """A path in the config, which is relative to the config."""
        return self.path.parent / Path(name).expanduser()

    def existing(self, key: str, name: str) -> Path:
        if not (path := self.beside(name)).is_file():
            raise InputError(f"{self.where(key)}: `{key}` is {path}, and there is no such file")
        return path


def read_config(path: Path, overrides: Iterable[str] = ()) -> ConfigFile:
    """Read the file, then apply each `KEY=VALUE`, whose value is YAML."""
    with open_text(path) as file:
        text = file.read(_MAX_CHARACTERS + 1)
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{path}: a config holds at most {_MAX_CHARACTERS:,} characters")
    places: dict[str, str] = {}
    data = _parse(text, "", f"{path}:{{line}}", places)
    if not isinstance(data, dict):
        raise InputError(f"{path}:1: a config is made of `key: value` lines")
    for override in overrides:
        _override(data, override, places)
    try:
        return ConfigFile(path, Config.model_validate(data), places)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{_where(key, places, path)}: {_problem(key, first)}") from None


def _parse(text: str, key: str, place: str, places: dict[str, str]) -> Any:
    """The value of the YAML `text`, which stands at `key`. `place` may hold `{line}`."""

    def at(mark: Any) -> str:
        return place.replace("{line}", str(mark.line + 1 if mark else 1))

    try:
        pending = [(key, yaml.compose(text, yaml.SafeLoader))]
        for count, (parent, node) in enumerate(pending):
            if count > _MAX_VALUES:
                raise InputError(f"{at(None)}: a config holds at most {_MAX_VALUES:,} values")
            if isinstance(node, yaml.SequenceNode):
                pending += [(f"{parent}.{index}", item) for index, item in enumerate(node.value)]
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for name, value in node.value:
                    child = f"{parent}.{name.value}".lstrip(".")
                    if child in seen:  # YAML would keep the last, and lose the first in silence
                        raise InputError(f"{at(name.start_mark)}: `{child}` is given twice")
                    seen.add(child)
                    places[child] = at(name.start_mark)
                    pending.append((child, value))
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise InputError(f"{at(mark)}: this is not valid YAML: {problem}") from None


def _override(data: dict[str, Any], override: str, places: dict[str, str]) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError(f"--set {override}: write KEY=VALUE, as in rollout.max_turns=5")
    *sections, name = key.split(".")
    for depth, section in enumerate(sections, 1):
        places.setdefault(".".join(sections[:depth]), f"--set {key}")
        if not isinstance(data.get(section), dict):
            data[section] = {}
        data = data[section]
    places[key] = f"--set {key}"
    data[name] = _parse(text, key, places[key], places)


def _where(key: str, places: dict[str, str], path: Path) -> str:
    while key and key not in places:
        key = key.rpartition(".")[0]
    return places.get(key, str(path))


def _problem(key: str, error: Any) -> str:
    if error["type"] == "extra_forbidden":
        keys = list(_keys(Config))
        misplaced = [one for one in keys if one.rpartition(".")[2] == key.rpartition(".")[2]]
        if misplaced:
            return f"unknown key {key!r}. Did you mean {misplaced[0]!r}?"
        return unknown("key", key, keys)
    if error["type"] == "missing":
        return f"`{key}` is missing"
    if error["type"] == "value_error":
        return (key and f"`{key}` is {error['input']!r:.80}: ") + str(error["ctx"]["error"])
    wanted = "it should hold `key: value` lines" if error["type"] == "model_type" else error["msg"]
    return f"`{key}` is {error['input']!r:.80}: {wanted[0].lower()}{wanted[1:]}"


def _keys(section: type[pydantic.BaseModel], prefix: str = "") -> Iterable[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in typing.get_args(field.annotation) or [field.annotation]:
            if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
                yield from _keys(kind, f"{prefix}{name}.")
