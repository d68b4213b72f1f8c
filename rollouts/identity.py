"""What a run's data depends on, by name. A resume that changes any of it is refused."""

import ast
import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec

from tool_env.project import Project
from tool_env.project.splits import SplitName
from tool_env.rollouts.engines import ChatAPI
from tool_env.rollouts.engines.engine import weights_of
from tool_env.setups import tools_by_name
from tool_env.tools.tool import BuiltinTool

# Keys that change how a job runs and not what it samples, or whose effect is checked otherwise.
_FREE = (
    *("labels", "trainer", "model.path", "model.name", "model.description", "model.qlora"),
    *("model.vllm", "data.train_file", "data.eval_file", "data.prompt_template", "data.batch_size"),
    *("algorithm.loss_fn", "algorithm.kl_penalty_coef", "algorithm.drop_uniform_groups"),
    *("rollout.concurrency", "rollout.server_wait", "rollout.request_timeout"),
    *("rollout.reward_timeout", "tools.wikipedia", "tools.mcp"),
    *("judge.url", "judge.api_key_env", "persona.url", "persona.api_key_env"),
)


def project_identity(project: Project, split: SplitName) -> dict[str, Any]:
    config = project.config.record()
    identity = {key: value for key, value in _flat(config) if not key.startswith(_FREE)}
    # Where a task's rewards are the config's own choice, they are compared by that key.
    chosen = list(project.config.rewards or ())
    tasks = [
        vars(task) | {"source": None, "rewards": None if task.rewards == chosen else task.rewards}
        for task in project.split(split).in_file
    ]
    tools = tools_by_name(project.tools).values()
    identity |= {
        "--split": split,
        "made by rescore": False,
        "made by train": False,
        "the task file": _digest(tasks),
        "the list of tools": _digest([tool.schema for tool in tools]),
        "the Wikipedia source": _digest(
            [one.identity for one in tools if isinstance(one, BuiltinTool)]
        ),
    }
    folder = project.file.path.parent.resolve()
    # Comments and layout make no difference to the parsed code.
    code = {
        str(file.relative_to(folder)): _digest(ast.unparse(ast.parse(file.read_bytes())))
        for file in project.code_files
        if file.suffix == ".py"
    }
    return identity | code | {"the project's modules": sorted(code)}


def run_record(project: Project, engine: Any, identity: dict[str, Any]) -> dict[str, Any]:
    """What run.json says of a job. `identity` is the project's, and the engine's joins it."""
    chat, model = isinstance(engine, ChatAPI), engine.model
    if identity["made by train"]:  # the server's name for the weights changes at each step
        model = weights = project.model
    else:
        weights = weights_of(engine)
    identity = identity | {"the model": weights, "--chat": chat}
    if not chat:
        identity["the chat template"] = _digest(engine.tokenizer.chat_template)
    described = {
        "kind": type(engine).__name__,
        "model": model,
        "tokenizer": None if chat else engine.tokenizer.name_or_path,
        "chat_template_kwargs": project.config.chat_template_kwargs,
    }
    return {"config": project.config.record(), "engine": described, "identity": identity}


def _flat(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        # A judge or a persona is compared whole, so that adding one is a change too.
        if key in ("judge", "persona") and value:
            yield key, {name: one for name, one in value.items() if f"{key}.{name}" not in _FREE}
        elif not prefix and isinstance(value, dict) and key != "rewards":
            yield from _flat(value, f"{key}.")
        else:
            yield prefix + key, value


def _digest(value: Any) -> str:
    return "sha256:" + hashlib.sha256(msgspec.json.encode(value)).hexdigest()
