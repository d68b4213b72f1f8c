"""Tasks as the parquet rows that verl and SkyRL train on, and each row's way back to its task."""

import functools
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tool_env.chat.messages import as_json
from tool_env.chat.parser import with_calls_as_text
from tool_env.drafts import drafted
from tool_env.env import ToolUseEnv
from tool_env.errors import InputError
from tool_env.integrations import NAME
from tool_env.memory import building_up
from tool_env.project import Project, load_project
from tool_env.project.splits import SplitName
from tool_env.rewards import BUILTIN
from tool_env.rewards.accuracy import accepted_answers
from tool_env.rewards.exact_calls import ground_truth
from tool_env.rewards.tool_n1 import PROMPT_TYPES
from tool_env.rollouts.trajectory import question_of
from tool_env.setups import Setup

_LOADING = threading.Lock()  # a project's modules are imported through sys.modules


@building_up()
def export_tasks(project: Project, split: SplitName, out: Path) -> int:
    import pyarrow
    import pyarrow.parquet

    setups, path = project.file_env(split).setups, str(project.file.path.resolve())
    rows = [
        _row(setups[position], project, {"project": path, "split": split, "index": position})
        for position in project.split(split).positions
    ]
    with drafted(out) as draft:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), draft, compression="zstd")
    return len(rows)


def task_of(
    extra_info: Mapping[str, Any] | None, prompt: Any, project: str | None = None
) -> tuple[Project, ToolUseEnv, Setup]:
    """What a row stands for. `project` says where the project is, if it has moved since."""
    if not extra_info or not {"project", "split", "index"} <= extra_info.keys():
        raise InputError("this row names no task. Write the data with `export --format verl`.")
    with _LOADING:
        loaded, env = _load(project or extra_info["project"], extra_info["split"])
    setup = env.setup(extra_info["index"])
    if question_of(list(prompt)) != question_of(setup.task.prompt()):
        raise InputError(f"{setup.name} is not the task that was exported. Export the data again.")
    return loaded, env, setup


@functools.cache
def _load(path: str, split: SplitName) -> tuple[Project, ToolUseEnv]:
    project = load_project(path)
    return project, project.file_env(split)


def _row(setup: Setup, project: Project, origin: dict[str, Any]) -> dict[str, Any]:
    source, truth, variant = _scoring(setup)
    prompt_type = next((key for key, value in PROMPT_TYPES.items() if value == variant), "")
    ours = source == NAME or _needs_our_loop(setup, project)
    return {
        "data_source": source,
        "prompt": [with_calls_as_text(one) for one in setup.task.prompt()],
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": origin | {"prompt_type": prompt_type, "variant": variant},
        "id": setup.task_id,
        "agent_name": NAME if ours else "single_turn_agent",
        "env_class": NAME,
    }


def _needs_our_loop(setup: Setup, project: Project) -> bool:
    """verl's own samples one reply, to a prompt with no tools, calls or template settings."""
    goes_on = setup.rules.user or setup.rules.limits.termination_policy == "max_turns"
    has_calls = any("tool_calls" in one for one in setup.task.messages)
    several_turns = goes_on and setup.task.declared_tools is None
    return bool(several_turns or setup.schemas or has_calls or project.config.chat_template_kwargs)


def _scoring(setup: Setup) -> tuple[str, str, str]:
    """The data source, ground truth and variant with which `compute_score` gives our reward."""
    counted = [one for one in setup.rewards if one.weight or one.precondition]
    if len(counted) == 1 and (reward := counted[0]).weight == 1:
        name = next((key for key, one in BUILTIN.items() if one.function is reward.function), "")
        if name == "accuracy":
            answers = accepted_answers(setup.args())
            plain = len(answers) == 1 and not answers[0].startswith("{")
            return "qa", answers[0] if plain else as_json({"target": answers}), ""
        if name.startswith("tool_n1"):
            variant = name[len("tool_n1_") :] or setup.task.metadata.get("variant", "strict")
            return "toolcall", as_json(ground_truth(setup.args())), variant
    return NAME, "", ""
