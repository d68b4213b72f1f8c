"""An agent loop with which verl plays a project's episodes, on its own servers."""

import asyncio
import functools
import uuid
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from tool_env.chat.template import ChatTemplate
from tool_env.errors import EngineError, JobStoppedError, PromptError
from tool_env.integrations.exported import task_of
from tool_env.rollouts import Completion, Request, Trajectory
from tool_env.rollouts.policies import Draw, TokenPolicy
from tool_env.rollouts.sampler import sample

PAUSES = (1.0, 5.0)  # before each further try of an unscored episode
_FAILURES = ("aborted", "abort", "error")


class ToolEnvAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """verl sets the sampling and the lengths. The project sets the rest, and a reply's budget."""

    def __init__(self, *args: Any, project: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._project = project

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput:
        """verl counts even a masked episode in its baseline, so one that stays unscored raises."""
        project, env, setup = task_of(row.get("extra_info"), row["raw_prompt"], self._project)
        kwargs = project.config.chat_template_kwargs | dict(self.apply_chat_template_kwargs)
        template, limits = env.template(self.tokenizer, kwargs), self.rollout_config
        template.vocabulary.speed_up()
        prompt = template.first_prompt(setup.task.prompt(), setup.schemas)
        size = len(prompt.ids)
        windows = project.config.rollout.max_context_window, limits.max_model_len
        window = min(filter(None, [size + limits.response_length, *windows]))
        if size > limits.prompt_length or size >= window:
            raise PromptError(
                f"{setup.name}: its prompt, with the tools, has {size:,} tokens. "
                "Raise data.max_prompt_length, or the context window."
            )
        for pause in (0.0, *PAUSES):
            await asyncio.sleep(pause)
            extra: dict[str, Any] = {"turn_scores": [], "tool_rewards": []}
            generate = functools.partial(
                self._generate, template, uuid.uuid4().hex, sampling_params, extra
            )
            policy = TokenPolicy(
                Draw(generate, project.config.sampling, window, ()), template, prompt
            )
            if (trajectory := await sample(setup, policy, 0, "verl")).reward is not None:
                return _output(trajectory, extra, sampling_params.get("logprobs", False))
        raise JobStoppedError(f"{setup.name} stayed unscored: {trajectory.error}")

    async def _generate(
        self,
        template: ChatTemplate,
        session: str,
        sampling: dict[str, Any],
        extra: dict[str, Any],
        request: Request,
    ) -> Completion:
        own = {"max_tokens": request.max_tokens, "stop_token_ids": list(request.stop_ids)}
        output = await self.server_manager.generate(
            request_id=session,
            prompt_ids=list(request.prompt_ids),
            sampling_params=sampling | own | {"logprobs": True},
        )
        if not (ids := list(output.token_ids)) or output.stop_reason in _FAILURES:
            raise EngineError(f"verl's server ended the reply with {output.stop_reason!r}")
        # verl reads from these how stale the weights were: at the first turn, and at the last.
        extra |= {k: v for k, v in output.extra_fields.items() if k != "min_global_steps"}
        extra.setdefault("min_global_steps", output.extra_fields.get("min_global_steps"))
        # Its stop reason is the same for a reply that ended and for one that was cut.
        cut = template.was_cut(ids, request.max_tokens)
        return Completion(ids, list(output.log_probs or ()), "length" if cut else "stop")


def _output(one: Trajectory, extra: dict[str, Any], with_logprobs: bool) -> AgentLoopOutput:
    return AgentLoopOutput(
        prompt_ids=one.prompt_ids,
        response_ids=one.completion_ids,
        response_mask=one.loss_mask,
        response_logprobs=one.logprobs if with_logprobs else None,
        reward_score=one.reward,
        num_turns=2 * len(one.turns),
        metrics={
            "generate_sequences": sum(turn.engine_seconds for turn in one.turns),
            "tool_calls": sum(turn.tool_seconds for turn in one.turns),
            "compute_score": one.reward_seconds,
        },
        extra_fields=extra | {"reward_extra_info": {"acc": one.reward}, "messages": one.messages},
    )
