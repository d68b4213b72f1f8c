"""`Rollouts`: the `rollout_func` that has a `GRPOTrainer` learn from an environment's episodes."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym

from tool_env.env import bare
from tool_env.errors import InputError
from tool_env.rollouts import Collector, Sampling, Trajectory


class Rollouts:
    """Give the trainer this as `rollout_func`, with its `dataset()` and its `reward`.

    `settings` are those of `Collector`. Sampling and `chat_template_kwargs` are by default the
    trainer's, with `max_completion_length` as one reply's budget.
    """

    def __init__(self, env: gym.Env[Any, Any], **settings: Any) -> None:
        self.env, self._settings = bare(env, "a trainer"), settings
        self._collector: Collector | None = None

    def dataset(self, tasks: Iterable[int] | None = None) -> Any:
        """Each prompt is a task's position, since that is all TRL hands to a `rollout_func`."""
        from datasets import Dataset

        positions = range(len(self.env.tasks)) if tasks is None else tasks
        return Dataset.from_dict({"prompt": list(positions)})

    @staticmethod
    def reward(episode_reward: list[float | None], **_: Any) -> list[float | None]:
        """TRL leaves an episode out of its baseline only if every reward function gives None."""
        return episode_reward

    def __call__(self, prompts: list[int], trainer: Any) -> dict[str, Any]:
        rows = [_row(one) for one in self.episodes(prompts, trainer)]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def episodes(self, prompts: list[int], trainer: Any) -> list[Trajectory]:
        """One for each prompt, from the trainer's present weights."""
        collector = self.collector(trainer)
        process, processes = trainer.accelerator.process_index, trainer.accelerator.num_processes
        with self.engine.sampling(), collector:
            return collector.episodes(prompts, trainer.state.global_step * processes + process)

    def collector(self, trainer: Any) -> Collector:
        if self._collector is None:
            from tool_env.integrations.trl.engines import engine_of

            args = trainer.args
            settings = {"chat_template_kwargs": args.chat_template_kwargs} | self._settings
            settings["sampling"] = _sampling(args, settings.get("sampling"))
            self.engine = engine_of(trainer)
            self._collector = Collector(self.env, self.engine, **settings)
        return self._collector


def _sampling(args: Any, given: Sampling | None) -> Sampling:
    for name, off in (("min_p", 0), ("repetition_penalty", 1), ("generation_kwargs", {})):
        if getattr(args, name) not in (None, off):
            raise InputError(f"episodes cannot be sampled with GRPOConfig's `{name}`")
    if given is not None and given.temperature != args.temperature:
        raise InputError("`sampling` and GRPOConfig must have the same temperature")
    own = {"temperature": args.temperature, "top_p": args.top_p, "top_k": args.top_k}
    return given or Sampling(**own, max_tokens=args.max_completion_length or Sampling().max_tokens)


def _row(one: Trajectory) -> dict[str, Any]:
    # A None reward leaves the baseline, but not the loss. TRL cannot take a row with no tokens.
    tokens = ([0], [0], [0], [0.0]) if one.reward is None else one.tokens()
    row = dict(zip(("prompt_ids", "completion_ids", "env_mask", "logprobs"), tokens, strict=True))
    return row | {"episode_reward": one.reward, "episode_advantage": one.advantage}
