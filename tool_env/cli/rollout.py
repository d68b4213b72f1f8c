"""`tool-env rollout`"""

import contextlib
import gc
import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tool_env.cli.engines import choose_engines, with_model
from tool_env.cli.jobs import resumable, this_command
from tool_env.cli.options import Chat, Model, Overrides, ProjectPath, Servers, Split
from tool_env.cli.output import duration, log, number, progress, say, table
from tool_env.errors import InputError, require
from tool_env.project import Project, load_project
from tool_env.project.splits import SplitName
from tool_env.render import render_messages
from tool_env.rollouts import Collector, Run, Trajectory
from tool_env.rollouts.identity import project_identity, run_record
from tool_env.rollouts.summary import summarise
from tool_env.rollouts.writer import RunWriter

_ERRORS_SHOWN = 5
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would copy the working folder to every node, with its runs and its .env.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # It would try a wrong address twenty times, for 41 s each.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_py_gcs_connect_timeout_s": "5",
}


def rollout(
    project: ProjectPath,
    out: Annotated[Path, typer.Option(help="The run folder. If it has a run, that goes on.")],
    server: Servers = None,
    chat: Chat = None,
    model: Model = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first tasks.")] = None,
    split: Split = "train",
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Ray cluster.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Ray workers; else one a node.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Print the best episode.")] = False,
    overrides: Overrides = None,
) -> None:
    if ray is not None and not server and not chat:
        raise InputError("--ray needs --server or --chat")
    loaded = load_project(project, with_model(overrides, model))
    for note in loaded.notes:
        log(f"note: {note}")
    tasks, identity = loaded.split(split).positions[:limit], project_identity(loaded, split)
    # What tools and libraries print is not the result.
    with RunWriter(out) as writer, contextlib.redirect_stdout(sys.stderr):
        writer.check(identity)  # before any model loads
        engines = choose_engines(loaded, server, chat)
        runner = None if ray is None else _ray_runner(ray, workers, loaded, split, engines)
        with (
            resumable(),
            Collector.from_project(loaded, engines, split, positions=tasks) as collector,
        ):
            collector.runner = runner or collector.runner
            run = writer.begin(run_record(loaded, engines[0], identity))
            speed = _collect(collector, writer)
    if show:
        _show_best(run)
    if _summarise(run, speed):
        log(f"To redo the unscored episodes: {this_command()}")
        raise typer.Exit(1)


def _ray_runner(
    address: str, workers: int | None, project: Project, split: SplitName, engines: Any
) -> Any:
    require("ray", extra="ray", purpose="--ray")
    for name, value in _RAY_SETTINGS.items():  # Ray reads them as it is imported
        os.environ.setdefault(name, value)
    from tool_env.rollouts import cluster

    cluster.connect(address)
    runner = cluster.RayRunner(project, split, engines, workers)
    log(f"Ray workers: {runner.lanes}")
    return runner


def _collect(collector: Collector, writer: RunWriter) -> str:
    """Sample what the run lacks. Returns how fast that went."""
    new, unscored = writer.lacking(collector.positions)
    redone = sum(writer.unscored[task] for task in collector.positions)
    if writer.done:
        log(f"resuming: {len(new):,} groups to add, {redone:,} unscored episodes to redo")
    gc.freeze()  # the libraries' and the tasks' objects need not be walked again and again
    episodes = scored = tokens = 0
    reward_sum, started = 0.0, time.monotonic()
    with progress("episodes", len(new) * collector.group_size + redone) as update:

        def count(trajectory: Trajectory) -> None:
            nonlocal episodes, scored, tokens, reward_sum
            episodes, tokens = episodes + 1, tokens + sum(turn.tokens for turn in trajectory.turns)
            if trajectory.reward is not None:
                scored, reward_sum = scored + 1, reward_sum + trajectory.reward
            update(episodes, f"mean reward {number(reward_sum / scored if scored else None)}")

        collector.runner.on_episode = count
        for group in collector.collect(new, unscored):
            writer.append(group.trajectories)
    seconds = time.monotonic() - started
    writer.finish()
    return (
        f"{episodes:,} episodes in {duration(seconds)}: {episodes / seconds:,.2f} episodes/s, "
        f"{tokens / seconds:,.0f} sampled tokens/s"
    )


def _show_best(run: Run) -> None:
    best = max(
        (one for one in run if one.reward is not None),
        key=lambda one: one.reward or 0,
        default=None,
    )
    if best is not None:
        say(render_messages(best.messages))
        say(best.result + "\n")


def _summarise(run: Run, speed: str) -> int:
    """Print the whole run's figures. Returns how many episodes are unscored."""
    summary = summarise(run)
    episodes = summary.episodes
    rows: dict[str, object] = {
        "run": run.folder,
        "episodes": f"{episodes:,} in {summary.groups:,} groups, {summary.unscored:,} unscored",
        "mean reward": number(summary.mean_reward),
        "signal": f"rewards differ in {summary.groups_with_signal:,} of {summary.groups:,} groups",
        "stop reasons": ", ".join(
            f"{name} {n:,}" for name, n in summary.stop_reasons.most_common()
        ),
        "an episode": f"{summary.turns / episodes:.1f} turns, {summary.tool_calls / episodes:.1f} "
        f"tool calls, {summary.sampled_tokens / episodes:,.0f} sampled tokens",
        "this job": speed,
    }
    say(table(rows))
    for error, count in list(summary.causes.items())[:_ERRORS_SHOWN]:
        log(f"{count:,} unscored: {error}")
    return summary.unscored
