"""Train a project's model with `GRPOTrainer`, in a folder that is also a run of its rollouts."""

import dataclasses
import json
import random
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers
import trl

from tool_env.chat.vocabulary import load_tokenizer
from tool_env.drafts import drafted
from tool_env.errors import InputError, describe
from tool_env.integrations.trl.rollouts import Rollouts
from tool_env.integrations.trl.settings import steps_in_an_epoch, trainer_arguments
from tool_env.memory import return_freed_memory
from tool_env.project import Project
from tool_env.rollouts import Collector, Run, Trajectory
from tool_env.rollouts.advantages import with_advantages
from tool_env.rollouts.identity import project_identity, run_record
from tool_env.rollouts.writer import RunWriter

ADAPTER, EVALUATIONS = "adapter", "eval"


class Training(Rollouts, transformers.TrainerCallback):
    """A prompt here is a group's number: its task's position, plus the file's length each epoch."""

    def __init__(self, project: Project, writer: RunWriter, server: str | None = None) -> None:
        super().__init__(project.file_env("train"), **project.config.collector_settings)
        self._project, self._writer, self._out = project, writer, writer.folder
        self.on_step: Callable[[int, list[Trajectory], dict[str, Any]], None] = lambda *_: None
        self.on_evaluation: Callable[[int, Run], None] = lambda *_: None
        self.stopping = threading.Event()
        """Once it is set, training saves a checkpoint and stops, at the end of the step."""
        self._eval_step = project.config.trainer.eval_step or steps_in_an_epoch(project)
        numbers = self._group_numbers()
        self.steps = len(numbers) // project.config.data.batch_size
        self.first_step = max(filter(self._is_whole, _steps_in(self._out, "checkpoint")), default=0)
        if (self._out / ADAPTER).exists() and not self.first_step:
            raise InputError(f"{self._out}: this has finished, and has no checkpoint to go on from")
        transformers.logging.disable_progress_bar()
        try:
            self.trainer = trl.GRPOTrainer(
                **trainer_arguments(project, self._out, server),
                processing_class=load_tokenizer(project.model or ""),
                train_dataset=self.dataset(numbers),
                rollout_func=self,  # type: ignore[arg-type]
                reward_funcs=[_advantage, self.reward],
                callbacks=[self],
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"TRL cannot train {project.model}: {describe(error)}") from error
        self.trainer.remove_callback(transformers.PrinterCallback)
        self.collector(self.trainer)  # it refuses a template that cannot carry the tasks

    def run(self, identity: dict[str, Any]) -> bool:
        """Train from the last checkpoint on. Returns whether it reached the end."""
        step = self.first_step
        if step > self.steps:
            raise InputError(f"{self._out} has {step} steps, more than `trainer.num_epochs` gives")
        # What came after the checkpoint came from weights that are gone.
        record = run_record(self._project, self.engine, identity)
        self._writer.begin(record, keep=step * self._project.config.data.batch_size)
        for stale in (one for one in _steps_in(self._out / EVALUATIONS, "step") if one > step):
            shutil.rmtree(self._out / EVALUATIONS / f"step-{stale}")
        self.trainer.train(str(self._out / f"checkpoint-{step}") if step else None)
        if self.trainer.state.global_step < self.steps:
            return False
        with drafted(self._out / ADAPTER) as draft:
            self.trainer.save_model(str(draft))
        self._evaluate(self.steps)
        return True

    def episodes(self, prompts: list[int], trainer: Any) -> list[Trajectory]:
        config, name = self._project.config, f"step-{trainer.state.global_step}"
        sampled = super().episodes([number % len(self.env.tasks) for number in prompts], trainer)
        size, self._batch = config.data.group_size, list[Trajectory]()
        for start in range(0, len(prompts), size):
            group = [
                dataclasses.replace(one, group=prompts[start], sample=number, model=name)
                for number, one in enumerate(sampled[start : start + size])
            ]
            self._batch += with_advantages(group, config.algorithm.adv_estimator)
            self._writer.append(self._batch[start:])
        return self._batch

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self._eval_step == 0:
            self._evaluate(state.global_step)
        return_freed_memory()  # once a step, where `keep_freed_memory` would let it pile up

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.stopping.is_set():
            control.should_save = control.should_training_stop = True
        if control.should_save:
            self._writer.finish()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs:
            self.on_step(state.global_step, self._batch, logs)

    def _evaluate(self, step: int) -> None:
        project, engine, name = self._project, self.engine, f"step-{step}"
        if "eval" not in project.splits:
            return
        if self.trainer.use_vllm:  # TRL does this only before its own rollouts
            self.trainer.vllm_generation.sync_weights()
        identity = project_identity(project, "eval") | {"made by train": True}
        with (
            RunWriter(self._out / EVALUATIONS / name) as writer,
            engine.sampling(),
            Collector.from_project(project, engine, "eval") as collector,
        ):
            run = writer.begin(run_record(project, engine, identity))
            for group in collector.collect(*writer.lacking(collector.positions)):
                writer.append([dataclasses.replace(one, model=name) for one in group.trajectories])
            writer.finish()
        self.on_evaluation(step, run)

    def _group_numbers(self) -> list[int]:
        """Each epoch is shuffled apart from the rest, so that more of them extend a run."""
        config, positions = self._project.config, self._project.split("train").positions
        shuffled = random.Random(config.rollout.seed or 0).sample
        return [
            epoch * len(self.env.tasks) + position
            for epoch in range(config.trainer.num_epochs)
            for position in shuffled(positions, len(positions))
        ]

    def _is_whole(self, step: int) -> bool:
        """The trainer's state is the last part of a checkpoint to be written."""
        try:
            return bool(
                json.loads((self._out / f"checkpoint-{step}/trainer_state.json").read_text())
            )
        except (OSError, ValueError):
            return False


def _advantage(episode_advantage: list[float | None], **_: Any) -> list[float | None]:
    return episode_advantage


def _steps_in(folder: Path, kind: str) -> list[int]:
    endings = (path.name.removeprefix(f"{kind}-") for path in folder.glob(f"{kind}-*"))
    return [int(ending) for ending in endings if ending.isdecimal()]
