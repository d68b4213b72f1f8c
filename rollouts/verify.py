"""Check that a run is an exact record: its own invariants, then its log-probabilities."""

import functools
import math
import random
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from tool_env.chat.template import ChatTemplate, Prompt
from tool_env.chat.vocabulary import Vocabulary, load_tokenizer
from tool_env.project.config import AdvantageEstimator
from tool_env.rollouts.advantages import advantages
from tool_env.rollouts.engines.weights import load_model
from tool_env.rollouts.run import Run
from tool_env.rollouts.trajectory import Trajectory

# Rounding in bfloat16 stays well inside both. A wrong token or a shift does not.
MEAN_TOLERANCE, TOKEN_TOLERANCE = 0.05, 1.5


class Verifier:
    """Each of its two checks yields how far it has come, and adds to `faults`."""

    def __init__(self, run: Run, model: str | None, sample_size: int) -> None:
        self._run, self._model, self._sample_size = run, model, sample_size
        self.faults: list[str] = []
        self.chosen: list[Trajectory] = []
        """A fair sample of the episodes that passed the first check."""
        self.differences: list[float] = []

    def check_tokens(self) -> Iterator[int]:
        engine, config = self._run.record["engine"], self._run.record["config"]
        vocabulary = Vocabulary(load_tokenizer(self._model or engine["tokenizer"]))
        template = ChatTemplate(vocabulary, engine["chat_template_kwargs"])
        numbers, passed, draw = set[int](), 0, random.Random(0)
        for group in self._run.groups():
            found = list(_group_faults(group, template, config["algorithm"]["adv_estimator"]))
            found += [(group[0], "its group is in the file twice")] * (group[0].group in numbers)
            self.faults += [f"{one.group}:{one.sample}  {fault}" for one, fault in found]
            numbers.add(group[0].group)
            for one in (one for one in group if one.turns and not found):
                passed += 1
                if len(self.chosen) < self._sample_size:
                    self.chosen.append(one)
                elif (place := draw.randrange(passed)) < self._sample_size:
                    self.chosen[place] = one
            yield len(numbers)

    def recompute(self) -> Iterator[int]:
        import torch

        name = self._model or self._run.record["identity"]["the model"]
        model = load_model(name, dtype="auto" if torch.cuda.is_available() else "float32")
        for done, one in enumerate(self.chosen, 1):
            self.differences += (own := _logprob_differences(model, one))
            if (worst := max(own)) > TOKEN_TOLERANCE:
                place = f"{one.group}:{one.sample}"
                self.faults.append(f"{place}  a log-probability is off by {worst:.2f}")
            yield done
        if statistics.fmean(self.differences) > MEAN_TOLERANCE:
            self.faults.append(f"the mean difference is over {MEAN_TOLERANCE}")


def _group_faults(
    group: list[Trajectory], template: ChatTemplate, estimator: AdvantageEstimator
) -> Iterator[tuple[Trajectory, str]]:
    # A group's episodes share their first prompt.
    first_prompt = functools.cache(lambda given: template.first_prompt(*msgspec.json.decode(given)))
    expected = advantages([one.reward for one in group], estimator)
    for one, advantage in zip(group, expected, strict=True):
        if (one.reward is None) != (one.error is not None):
            yield one, "it must have either a reward or an error"
        if (advantage is None) != (one.advantage is None) or not math.isclose(
            advantage or 0, one.advantage or 0, abs_tol=1e-6
        ):
            yield one, f"its advantage is {one.advantage}, and the rewards give {advantage}"
        if fault := next(_token_faults(one, template, first_prompt), None):
            yield one, fault


def _token_faults(
    one: Trajectory, template: ChatTemplate, first_prompt: Callable[[bytes], Prompt]
) -> Iterator[str]:
    """Build the tokens again from the messages and the sampled ids. Read only the first fault."""
    prompt_ids, ids, mask, logprobs = one.tokens()
    if not len(ids) == len(mask) == len(logprobs):
        yield "its ids, loss mask and log-probabilities differ in length"
    expected_mask, replies = list[int](), one.replies
    if len(replies) != len(one.turns):
        yield "it has fewer replies than turns"
    for number, (turn, place) in enumerate(zip(one.turns, replies, strict=True)):
        start, position = turn.start or 0, len(expected_mask)
        if number == 0:
            prompt = first_prompt(msgspec.json.encode([one.messages[:place], one.tools]))
            dated = "strftime_now" in str(template.vocabulary.tokenizer.chat_template)
            if start or (prompt.ids != prompt_ids and not dated):
                yield "its prompt ids are not those of its first messages"
        else:
            new = one.messages[replies[number - 1] + 1 : place]
            prompt = template.next_prompt(one.messages[0], new, one.tools, ids[position - 1])
            if prompt.ids != ids[position:start]:
                yield f"the ids before reply {number + 1} are not those of the messages there"
        sampled = ids[start : start + turn.tokens]
        if (
            not sampled
            or min(sampled) < 0
            or template.reply_text(prompt, sampled) != one.messages[place]["content"]
        ):
            yield f"the ids of reply {number + 1} do not spell its message"
        expected_mask += [0] * (start - position) + [1] * turn.tokens
    if mask != expected_mask:
        yield "its loss mask is not 1 on exactly the sampled tokens"
    if any(value > 1e-4 or (value and not bit) for bit, value in zip(mask, logprobs, strict=True)):
        yield "a log-probability is above 0, or is given for a token that was not sampled"


def _logprob_differences(model: Any, one: Trajectory) -> list[float]:
    """For each sampled token, how far its stored log-probability is from the model's."""
    import torch

    prompt_ids, completion_ids, mask, logprobs = one.tokens()
    places = [n for n, bit in enumerate(mask) if bit]
    ids = torch.tensor(prompt_ids + completion_ids, device=model.device)
    before = torch.tensor(places, device=model.device) + len(prompt_ids) - 1
    with torch.inference_mode():
        logits = model(ids[None], logits_to_keep=before, use_cache=False).logits[0].float()
        recomputed = -torch.nn.functional.cross_entropy(logits, ids[before + 1], reduction="none")
        recomputed.nan_to_num_(-math.inf, neginf=-math.inf)  # NaN would slip under any limit
    return [abs(value - logprobs[n]) for value, n in zip(recomputed.tolist(), places, strict=True)]
