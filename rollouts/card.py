"""A run's README.md. It declares the column types, which `datasets` would guess from 10 MB."""

import dataclasses
from typing import Any

import yaml

from tool_env.rollouts.trajectory import Trajectory, Turn

_TURN = [
    {"name": field.name, "dtype": "float64" if field.type is float else "int64"}
    for field in dataclasses.fields(Turn)
]
_TYPES = {
    "string": ["task_id", "stop_reason", "ending", "error", "model"],
    "int64": ["group", "sample"],
    "float64": ["reward", "advantage", "reward_seconds"],
    "json": ["rewards", "reasons", "metadata"],
}
_LISTS = {
    "messages": "json",
    "tools": "json",
    "prompt_ids": "int64",
    "completion_ids": "int64",
    "loss_mask": "int8",
    "logprobs": "float64",
    "turns": _TURN,
}


def features() -> list[dict[str, Any]]:
    """Each column with its type, in the words of `datasets`."""
    types = {name: {"dtype": dtype} for dtype, names in _TYPES.items() for name in names}
    return [
        {"name": field.name, **(types.get(field.name) or {"list": _LISTS[field.name]})}
        for field in dataclasses.fields(Trajectory)
    ]


def dataset_card(data_file: str) -> str:
    header = {
        "configs": [{"config_name": "default", "data_files": data_file}],
        "dataset_info": {"features": features()},
    }
    return (
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n"
        f"# A tool-env run\n\nEach line of {data_file} is one episode. run.json has the settings.\n"
    )
