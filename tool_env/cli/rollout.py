"""`tool-env rollout`"""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tool_env.cli.options import Overrides, ProjectPath
from tool_env.cli.output import duration, log, progress, say, table
from tool_env.errors import InputError
from tool_env.project import Project, load_project
from tool_env.project.splits import SplitName
from tool_env.render import render_ending, render_messages

if TYPE_CHECKING:
    from tool_env.rollouts import Engine, Trajectory
    from tool_env.rollouts.summary import Summary

_ERRORS_SHOWN = 5


def rollout(
    project: ProjectPath,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    server: Annotated[str | None, typer.Option(metavar="URL", help="A vLLM server.")] = None,
    model: Annotated[str | None, typer.Option(help="Use this in place of model.path.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first tasks.")] = None,
    split: Annotated[SplitName, typer.Option(help="Which tasks.")] = "train",
    show: Annotated[bool, typer.Option("--show", help="Print the best episode.")] = False,
    overrides: Overrides = None,
) -> None:
    """Sample a scored group of episodes for each task."""
    from tool_env.rollouts import Collector
    from tool_env.rollouts.run import RunWriter, check_unused
    from tool_env.rollouts.summary import Summary

    overrides = list(overrides or ())
    if model is not None:
        name = str(Path(model).resolve()) if Path(model).is_dir() else model
        overrides.append(f"model.path={json.dumps(name)}")
    loaded = load_project(project, overrides)
    for note in loaded.notes:
        log(f"note: {note}")
    check_unused(out)
    tasks = loaded.split(split).positions[:limit]
    engine = _engine(loaded, server)
    summary, best = Summary(), None
    described = {"kind": type(engine).__name__, "model": engine.model}
    with (
        Collector.from_project(loaded, engine, split) as collector,
        RunWriter(out, loaded.config.record(), described) as run,
        progress("episodes", len(tasks) * collector.group_size) as update,
    ):
        started = time.monotonic()
        for group in collector.collect(tasks):
            run.append(group.trajectories)
            summary.add(group.trajectories)
            best = max([*filter(None, [best]), *group.trajectories], key=_rank)
            update(summary.episodes, f"mean reward {_mean(summary)}")
        seconds = time.monotonic() - started
    if show and best is not None and best.reward is not None:
        say(render_messages(best.messages))
        say(render_ending(best.stop_reason, best.reward, best.rewards, best.reasons) + "\n")
    _report(summary, seconds, out)
    if summary.unscored:
        raise typer.Exit(1)


def _engine(project: Project, server: str | None) -> "Engine":
    from tool_env.rollouts import TransformersEngine, VLLMServer

    if server is not None:
        engine = VLLMServer(server, project.model)
        other = (
            f" (not model.path, {project.model})"
            if project.model not in (None, engine.model)
            else ""
        )
        log(f"engine: a vLLM server with {engine.model}{other}")
        return engine
    if project.model is None:
        raise InputError("there is no model: set model.path, or give --model or --server")
    log(f"engine: transformers with {project.model}")
    return TransformersEngine(project.model)


def _rank(trajectory: "Trajectory") -> tuple[bool, float]:
    return trajectory.reward is not None, trajectory.reward or 0.0


def _mean(summary: "Summary") -> str:
    return "none" if summary.mean_reward is None else f"{summary.mean_reward:.3f}"


def _report(summary: "Summary", seconds: float, out: Path) -> None:
    episodes = summary.episodes
    rows: dict[str, object] = {
        "run": out,
        "episodes": f"{episodes:,} in {summary.groups:,} groups, {summary.unscored:,} unscored",
        "mean reward": _mean(summary),
        "signal": f"rewards differ in {summary.groups_with_signal:,} of {summary.groups:,} groups",
        "stop reasons": ", ".join(
            f"{name} {n:,}" for name, n in summary.stop_reasons.most_common()
        ),
        "an episode": f"{summary.turns / episodes:.1f} turns, {summary.tool_calls / episodes:.1f} "
        f"tool calls, {summary.sampled_tokens / episodes:,.0f} sampled tokens",
        "time": f"{duration(seconds)}, {episodes / seconds:,.2f} episodes/s, "
        f"{summary.sampled_tokens / seconds:,.0f} sampled tokens/s",
    }
    say(table(rows))
    for error, count in summary.errors.most_common(_ERRORS_SHOWN):
        log(f"{count:,} unscored: {error}")
