"""`tool-env play`"""

import asyncio
import logging
import re
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

from tool_env.chat import Message
from tool_env.cli.engines import choose_engines, with_model
from tool_env.cli.keyboard import Keyboard
from tool_env.cli.options import Chat, Model, Overrides, ProjectPath, Servers
from tool_env.cli.output import log, say
from tool_env.episode import Episode
from tool_env.errors import LOG, InputError, JobStoppedError
from tool_env.project import Project, load_project
from tool_env.project.splits import SplitName
from tool_env.render import render_messages
from tool_env.rollouts import Collector, Trajectory
from tool_env.rollouts.policies import Policy, Reply
from tool_env.rollouts.run import load_run, spans
from tool_env.rollouts.runner import LocalRunner
from tool_env.rollouts.sampler import Opening, sample
from tool_env.rollouts.trajectory import question_of
from tool_env.tools.signature import signature_text


def play(
    project: ProjectPath,
    task: Annotated[int | None, typer.Option(min=0, help="Its place in the file; else 0.")] = None,
    source: Annotated[str | None, typer.Option("--from", metavar="RUN:GROUP:SAMPLE")] = None,
    turn: Annotated[int, typer.Option(min=0, help="With --from: how many turns to keep.")] = 0,
    watch: Annotated[bool, typer.Option("--watch", help="The project's model plays.")] = False,
    server: Servers = None,
    chat: Chat = None,
    model: Model = None,
    overrides: Overrides = None,
) -> None:
    loaded = load_project(project, with_model(overrides, model))
    if (source is None and turn) or (source is not None and task is not None):
        raise InputError("give --task, or else --from with --turn")
    split: SplitName
    split, position, opening = _stored(source, turn) if source else ("train", task or 0, None)
    engines = choose_engines(loaded, server, chat) if watch or server or chat or model else None
    LOG.addHandler(_OwnLines(loaded.code_files))
    LOG.setLevel(logging.DEBUG)
    try:
        trajectory = asyncio.run(_play(loaded, split, position, opening, engines))
    except JobStoppedError as stop:
        return log(str(stop))
    say(trajectory.result)
    raise typer.Exit(trajectory.reward is None)


def _stored(source: str, turn: int) -> tuple[SplitName, int, Opening]:
    if (found := re.fullmatch(r"(.+):(\d+):(\d+)", source)) is None:
        raise InputError(f"--from {source}: write RUN:GROUP:SAMPLE, as in runs/first:3:0")
    run, number, sample = load_run(found[1]), int(found[2]), int(found[3])
    start = next(
        (one.start for one in spans(run.path, run.group_size) if one.episodes[0].group == number),
        None,
    )
    if start is None or sample >= run.group_size:
        raise InputError(f"{run.folder} has no episode {sample} of group {number}")
    stored = run.group_at(start)[sample]
    # An episode that was cut off by an error can also go on from its end.
    ends = stored.replies + [len(stored.messages)] * (stored.ending is None)
    if turn >= len(ends):
        raise InputError(f"--turn is from 0 to {len(ends) - 1} for this episode")
    return (
        run.record["identity"]["--split"],
        run.position(number),
        Opening(stored.messages[: ends[turn]], turn, stored.question),
    )


async def _play(
    project: Project, split: SplitName, position: int, opening: Opening | None, engines: Any
) -> Trajectory:
    collector = engines and Collector.from_project(project, engines, split, positions=[position])
    setup = (collector.env if collector else project.file_env(split)).setup(position)
    if opening is not None and opening.question != question_of(setup.task.prompt()):
        raise InputError(f"the project's task number {position} is not the one in that run")
    if setup.schemas:
        log("tools: " + ", ".join(signature_text(one) for one in setup.schemas))
    if collector is None:
        shown = _Shown(Keyboard(setup.schemas))
        trajectory = await sample(setup, shown, 0, "a person", opening)
    else:
        async with collector:
            assert isinstance(collector.runner, LocalRunner)
            async with collector.runner.policy(
                setup, opening.messages if opening else None
            ) as policy:
                trajectory = await sample(
                    setup, shown := _Shown(policy), 0, engines[0].model, opening
                )
    shown.catch_up(trajectory.messages)
    return trajectory


class _OwnLines(logging.Handler):
    """Shows where in the project's own code an exception came from."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__()
        self._files = set(map(str, files))

    def emit(self, record: logging.LogRecord) -> None:
        if not record.exc_info or (error := record.exc_info[1]) is None:
            return log(record.getMessage())
        frames = [
            one
            for part in (error, error.__cause__)
            if part
            for one in traceback.extract_tb(part.__traceback__)
        ]
        for frame in (one for one in frames if one.filename in self._files):
            log(f"{frame.filename}:{frame.lineno}: {frame.line}")
        return None


class _Shown:
    """A policy, with the conversation printed before each of its turns."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._printed, self.tokens = policy, 0, policy.tokens

    async def reply(self, episode: Episode, new: list[Message]) -> Reply | None:
        self.catch_up(episode.messages)
        return await self._policy.reply(episode, new)

    def catch_up(self, messages: list[Message]) -> None:
        if messages[self._printed :]:
            say(render_messages(messages[self._printed :]))
        self._printed = len(messages)
