"""`ToolUseVectorEnv`: Gymnasium's `SyncVectorEnv`, with the sub-environments' turns run at once."""

import concurrent.futures
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tool_env.env import ToolUseEnv, bare
from tool_env.errors import InputError
from tool_env.threads import Job, on_a_free_thread

Wrap = Callable[[gym.Env[Any, Any]], gym.Env[Any, Any]]


class ToolUseVectorEnv(SyncVectorEnv):
    """`num_envs` twins of `env`, each inside `wrappers`.

    `reset(options={"task": N})` starts them all on one task, and a list gives each its own.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        num_envs: int,
        *,
        wrappers: Sequence[Wrap] = (),
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs={num_envs}: there must be at least one")
        original = bare(env, "a vector environment")
        self._lanes = [_Lane(original, wrappers, place) for place in range(num_envs)]
        makers = [functools.partial(self._lanes.__getitem__, place) for place in range(num_envs)]
        super().__init__(makers, copy=False, autoreset_mode=autoreset_mode)  # each step's is new
        self._needs_reset = True

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        options = dict(options or {})
        if numpy.ndim(tasks := options.get("task")) and len(tasks) != self.num_envs:  # type: ignore[arg-type]
            raise InputError(f"give one task, or one for each of {self.num_envs} environments")
        whole = "reset_mask" not in options
        self._needs_reset, needed = True, self._needs_reset
        result = super().reset(seed=seed, options=options)
        self._needs_reset = needed and not whole
        return result

    def step(self, actions: Any) -> Any:
        """If one environment raises, so does this, and then all of them need a reset."""
        disabled = self.autoreset_mode == AutoresetMode.DISABLED
        if self._needs_reset or (disabled and any(lane.is_over for lane in self._lanes)):
            raise gym.error.ResetNeeded("an environment has no episode running: call reset()")
        if isinstance(actions, str) or len(actions) != self.num_envs:
            raise InputError(f"give one action for each of {self.num_envs} environments")
        turns = [pair for pair in zip(self._lanes, actions, strict=True) if not pair[0].is_over]
        for lane, action in turns:
            if action not in lane.action_space:
                raise InputError(
                    f"action {lane.place} is not in {lane.action_space}: {action!r:.80}"
                )
        self._needs_reset = True
        concurrent.futures.wait([lane.begin(action) for lane, action in turns])
        result = super().step(actions)
        self._needs_reset = False
        return result


class _Lane(gym.Wrapper[Any, Any, Any, Any]):
    """A sub-environment whose `step` only collects a turn that was begun earlier."""

    def __init__(self, original: ToolUseEnv, wrappers: Sequence[Wrap], place: int) -> None:
        env: gym.Env[Any, Any] = original.twin()
        for wrap in wrappers:
            env = wrap(env)
        super().__init__(env)
        self.place, self.is_over = place, False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if options and numpy.ndim(options.get("task")):  # type: ignore[arg-type]
            options = options | {"task": options["task"][self.place]}
        self.is_over = False
        return self.env.reset(seed=seed, options=options)

    def begin(self, action: Any) -> Job:
        self._turn = on_a_free_thread(functools.partial(self.env.step, action))
        return self._turn

    def step(self, action: Any) -> Any:
        result = self._turn.result()
        self.is_over = result[2] or result[3]
        return result
