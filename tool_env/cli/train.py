"""`tool-env train`"""

import contextlib
import os
import shlex
import statistics
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tool_env.cli.engines import with_model
from tool_env.cli.jobs import resumable
from tool_env.cli.options import Model, Overrides, ProjectPath
from tool_env.cli.output import duration, interval, log, number, say, table
from tool_env.errors import InputError, require
from tool_env.integrations.trl.settings import check_trainable, training_identity
from tool_env.memory import keep_freed_memory
from tool_env.project import load_project
from tool_env.rollouts import Run, Trajectory, VLLMServer
from tool_env.rollouts.identity import project_identity
from tool_env.rollouts.report import report_on
from tool_env.rollouts.summary import summarise
from tool_env.rollouts.writer import RunWriter

if TYPE_CHECKING:
    from tool_env.integrations.trl.training import Training


def train(
    project: ProjectPath,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder to write, or to resume; else runs/train in the project."),
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A vLLM server that TRL can update.")
    ] = None,
    model: Model = None,
    overrides: Overrides = None,
) -> None:
    for name in ("HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS", "TRL_EXPERIMENTAL_SILENCE"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    loaded = load_project(project, with_model(overrides, model))
    check_trainable(loaded)
    for module in ("trl", "peft"):
        require(module, extra="train", purpose="training")
    out = out or loaded.file.beside("runs/train")
    identity = project_identity(loaded, "train") | training_identity(loaded)
    with RunWriter(out) as writer, contextlib.redirect_stdout(sys.stderr):
        if writer.run and not writer.run.is_training:
            raise InputError(f"{out}: this is a run of rollouts. Give another --out.")
        writer.check(identity)
        url = server and VLLMServer(server, loaded.model).url  # TRL would wait minutes for it
        from tool_env.integrations.trl.training import ADAPTER, Training

        training = Training(loaded, writer, url)
        rows = _narrate(training)
        if training.trainer.args.use_cpu:
            keep_freed_memory()
        with resumable(training.stopping):
            if not training.run(identity):
                raise KeyboardInterrupt
        assert writer.run is not None
        summary = summarise(writer.run)
    episodes = f"{summary.episodes:,} in {training.steps:,} steps, {summary.unscored:,} unscored"
    say(table({"adapter": out / ADAPTER, "episodes": episodes} | rows))
    log(f"To read the rollouts: tool-env view {shlex.quote(str(out))}")
    raise typer.Exit(bool(summary.unscored))


def _narrate(training: "Training") -> dict[str, object]:
    """Log each step and evaluation. What is returned gathers the evaluations."""
    trainer, rows, seconds = training.trainer, dict[str, object](), list[float]()
    model: Any = trainer.model
    four_bit = getattr(model, "is_loaded_in_4bit", False)
    kind = "QLoRA, on a 4-bit model" if four_bit else "plain LoRA, with no quantisation"
    log(f"training: {kind}; rank {model.peft_config['default'].r}, on {trainer.args.device}")
    log(f"engine: {f'vLLM ({trainer.vllm_mode})' if trainer.use_vllm else 'transformers'}")
    if training.first_step:
        log(f"resuming: from step {training.first_step:,}")

    def on_step(step: int, batch: list[Trajectory], logs: dict[str, Any]) -> None:
        rewards = [one.reward for one in batch if one.reward is not None]
        seconds.append(logs["step_time"])
        left = statistics.fmean(seconds[-20:]) * (training.steps - step)
        log(
            f"step {step:,}/{training.steps:,}: "
            f"reward {number(statistics.fmean(rewards) if rewards else None)}, "
            f"gradient norm {number(logs.get('grad_norm'))}, {duration(left)} left"
        )
        if errors := [one.error for one in batch if one.reward is None]:
            log(f"{len(errors):,} unscored, and left out: {errors[0]}")

    def on_evaluation(step: int, run: Run) -> None:
        figures = report_on(run)
        name = f"held out, step {step:,}"
        rows[name] = number(figures["mean_reward"]) + interval(figures)
        log(f"{name}: {rows[name]}")

    training.on_step, training.on_evaluation = on_step, on_evaluation
    return rows
