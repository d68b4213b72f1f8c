"""Join an episode, which speaks messages, to an engine, which speaks tokens."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tool_env.chat.messages import fresh, well_formed
from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.chat.vocabulary import Vocabulary
from tool_env.episode import Episode, Setup
from tool_env.errors import InputError, TemplateError, describe, located
from tool_env.project.config import Sampling
from tool_env.rewards.total import Total
from tool_env.rollouts.engines.engine import Engine, Request
from tool_env.rollouts.tokens import Tokens, check_completion
from tool_env.rollouts.trajectory import Trajectory, Turn
from tool_env.workers import ON_LOOP


class Sampler:
    def __init__(
        self,
        engine: Engine,
        sampling: Sampling,
        max_context_window: int | None,
        chat_template_kwargs: Mapping[str, Any] | None,
    ) -> None:
        self.engine, self.sampling = engine, sampling
        self.window = min(max_context_window or engine.context_window, engine.context_window)
        self.template = ChatTemplate(Vocabulary(engine.tokenizer), chat_template_kwargs)

    def check(self, setups: Sequence[Setup]) -> None:
        """Refuse a template that cannot carry these tasks. One task of each shape is tried."""
        if any(setup.schemas for setup in setups):
            self.template.check_tool_use(setups[0].parser)
        shapes = {(*(one["role"] for one in s.task.messages), bool(s.schemas)): s for s in setups}
        for setup in shapes.values():
            with located(setup.name):
                self.template.first_prompt(setup.task.prompt(), setup.schemas)

    def first_prompt(self, setup: Setup) -> Prompt | Exception:
        """The prompt that a group's episodes share, or why none of them can start."""
        try:
            prompt = self.template.first_prompt(setup.task.prompt(), setup.schemas)
        except TemplateError as error:
            return TemplateError(f"{setup.name}: {error}")
        if len(prompt.ids) >= self.window:
            size = (
                f"the prompt has {len(prompt.ids):,} tokens, and the context holds {self.window:,}"
            )
            return InputError(f"{setup.name}: {size}")
        return prompt

    async def sample(self, setup: Setup, prompt: Prompt | Exception, sample: int) -> Trajectory:
        """Play one episode. A failure of ours makes it unscored."""
        episode = Episode(setup, ON_LOOP)
        turns: list[Turn] = []
        tokens, total, failure = Tokens([]), Total(0.0, {}, {}), None
        if isinstance(prompt, Exception):
            failure = str(prompt)
        else:
            tokens = Tokens(prompt.ids)
            try:
                await self._play(episode, Prompt([], prompt.reply_start), tokens, turns, sample)
                total = await episode.score()
            except Exception as error:
                if type(error) is InputError:  # a mistake in the set-up, which no episode escapes
                    raise
                failure = describe(error)
        return Trajectory(
            task_id=setup.task_id,
            group=setup.position,
            sample=sample,
            messages=episode.messages,
            prompt_ids=tokens.prompt_ids,
            completion_ids=tokens.completion_ids,
            loss_mask=tokens.loss_mask,
            logprobs=tokens.logprobs,
            reward=None if failure else total.value,
            rewards=total.parts,
            advantage=None,
            stop_reason="error" if failure or not episode.stop_reason else episode.stop_reason,
            error=failure and well_formed(failure),
            reasons=total.reasons,
            turns=turns,
            model=self.engine.model,
            metadata=fresh(setup.task.metadata),
        )

    async def _play(
        self, episode: Episode, inserted: Prompt, tokens: Tokens, turns: list[Turn], sample: int
    ) -> None:
        setup = episode.setup
        while (room := self.window - len(tokens) - len(inserted.ids)) > 0:
            place = (setup.position, sample, len(turns))
            request = self._request(tokens.followed_by(inserted.ids), room, place)
            asked = time.perf_counter()
            completion = await self.engine.generate(request)
            answered = time.perf_counter()
            check_completion(completion, request.max_tokens)
            reply = self.template.reply_text(inserted, completion.ids)
            tokens.add_turn(inserted.ids, completion)
            new = []
            try:
                if completion.finish_reason == "stop":
                    new = await episode.step(reply)
                else:
                    episode.add_reply(reply)
                    full = len(tokens) >= self.window
                    episode.stop_reason = "max_context_window" if full else "max_tokens"
            finally:
                turns.append(
                    Turn(
                        start=len(tokens.completion_ids) - len(completion.ids),
                        tokens=len(completion.ids),
                        calls=sum(message["role"] == "tool" for message in new),
                        engine_seconds=round(answered - asked, 4),
                        tool_seconds=round(time.perf_counter() - answered, 4),
                    )
                )
            if episode.stop_reason is not None:
                return
            first = episode.messages[0]
            inserted = self.template.next_prompt(first, new, setup.schemas, completion.ids[-1])
        episode.stop_reason = "max_context_window"

    def _request(
        self, prompt_ids: Sequence[int], room: int, place: tuple[int, int, int]
    ) -> Request:
        sampling = self.sampling
        return Request(
            prompt_ids=prompt_ids,
            max_tokens=min(sampling.max_tokens, room),
            stop_ids=self.template.stop_ids,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            top_k=max(sampling.top_k or 0, 0),
            seed=None if sampling.seed is None else _own_seed(sampling.seed, place),
        )


def _own_seed(seed: int, place: tuple[int, int, int]) -> int:
    """A seed for one turn of one episode: with only the user's, a group would be all alike."""
    return int.from_bytes(hashlib.blake2b(repr((seed, place)).encode(), digest_size=7).digest())
