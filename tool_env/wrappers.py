"""Wrappers for libraries that want an observation as text, or token ids in and out."""

import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs

from tool_env.chat.template import opened_reply, with_tools_in_system
from tool_env.chat.tokens import Tokens
from tool_env.env import bare
from tool_env.errors import InputError, PromptError
from tool_env.render import render_messages
from tool_env.spaces import IdsSpace, TextSpace


class TextWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The observation is the conversation as one text, which only ever grows.

    With a `tokenizer`, or a model's name, it is a prompt in that model's chat format. Without, it
    is a plain transcript.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        tokenizer: Any = None,
        *,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"tokenizer": tokenizer, "chat_template_kwargs": chat_template_kwargs}
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **given)
        super().__init__(env)
        self.observation_space = self.action_space = TextSpace()
        self._text, self._seen, self._template = "", 0, None
        if tokenizer is not None:
            self._template = bare(env.unwrapped, "TextWrapper").template(
                tokenizer, chat_template_kwargs
            )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observation, info = self.env.reset(seed=seed, options=options)
        messages, tools = observation["messages"], observation.get("tools", [])
        self._seen = len(messages)
        if self._template is None:
            self._text = render_messages(with_tools_in_system(messages, tools))
        else:
            self._text = self._template.first_text(messages, tools)
        return self._text, info

    def step(self, action: str) -> Any:
        if not isinstance(action, str):
            raise InputError(f"an action is text, not {action!r:.80}")
        template, opened = self._template, ""
        if template is not None:
            action = action.removesuffix(template.vocabulary.decode([template.end_of_turn]))
            opened = opened_reply(self._text)
        observation, score, terminated, truncated, info = self.env.step(opened + action)
        messages, tools = observation["messages"], observation.get("tools", [])
        new, self._seen = messages[self._seen :], len(messages)
        if template is None:
            self._text += "\n" + render_messages(new)
        elif terminated or truncated:
            self._text += action
        else:
            self._text += action + template.next_text(messages[0], new[1:], tools)
        return self._text, score, terminated, truncated, info


class TokenWrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """The action is the sampled ids. The observation has all the `input_ids`, and a `loss_mask`.

    Sample until one of `stop_ids`, and at most `info["max_tokens"]`. A reply that uses them all up
    without stopping was cut short: its calls do not run, and the episode is scored and truncated.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        tokenizer: Any,
        *,
        max_tokens: int = 2048,
        max_context_window: int | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> None:
        given = {"tokenizer": tokenizer, "chat_template_kwargs": chat_template_kwargs}
        given |= {"max_tokens": max_tokens, "max_context_window": max_context_window}
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **given)
        super().__init__(env)
        self._bare = bare(env, "TokenWrapper")
        self._template = self._bare.template(tokenizer, chat_template_kwargs)
        self._budgets = max_context_window or sys.maxsize, max_tokens
        if min(self._budgets) < 1:
            raise InputError("max_tokens and max_context_window must be at least 1")
        self.stop_ids = self._template.stop_ids
        self.action_space = ids = IdsSpace(len(self._template.vocabulary.tokenizer))
        self.observation_space = gym.spaces.Dict(input_ids=ids, loss_mask=IdsSpace(2))
        self._tokens: Tokens | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._tokens = None
        observation, info = self.env.reset(seed=seed, options=options)
        prompt = self._template.first_prompt(observation["messages"], observation.get("tools", []))
        tokens = Tokens(self._template, prompt, *self._budgets)
        if not tokens.budget:
            self.env.close()
            raise PromptError(
                f"task {info['task_id']}: its {len(tokens):,} tokens fill the context"
            )
        self._tokens, self._seen = tokens, len(observation["messages"])
        return self._observe(tokens, observation, info)

    def step(self, action: Any) -> Any:
        if (tokens := self._tokens) is None:
            raise gym.error.ResetNeeded("no episode is running: call reset() before step()")
        ids, budget = self._checked(action, tokens.budget), tokens.budget
        self._tokens = None
        text = tokens.add_reply(ids, [0.0] * len(ids))
        result: tuple[Any, ...]
        if self._template.was_cut(ids, budget):
            result = self._bare.truncate(tokens.limit, text)
        else:
            result = self.env.step(text)
        if not any(result[2:4]):
            messages = result[0]["messages"]
            tokens.insert(messages[0], messages[self._seen + 1 :], result[0].get("tools", []))
            if tokens.budget:
                self._tokens, self._seen = tokens, len(messages)
            else:
                result = self._bare.truncate("max_context_window")
        observation, info = self._observe(tokens, result[0], result[4])
        return observation, *result[1:4], info

    def _checked(self, action: Any, budget: int) -> list[int]:
        if action not in self.action_space:
            raise InputError(f"an action is a list of one or more token ids, not {action!r:.80}")
        ids = [int(one) for one in action]
        if any(one in self.stop_ids for one in ids[:-1]):
            raise InputError("the reply goes on after its stop token. Leave out any padding.")
        if len(ids) > budget:
            raise InputError(f"the reply has {len(ids):,} tokens, and `max_tokens` was {budget:,}")
        return ids

    def _observe(self, tokens: Tokens, inner: Any, info: dict[str, Any]) -> Any:
        running = self._tokens is not None
        ids = tokens.next_prompt if running else tokens.prompt_ids + tokens.completion_ids
        mask = [0] * len(tokens.prompt_ids) + tokens.loss_mask
        observation = {"input_ids": ids, "loss_mask": mask + [0] * (len(ids) - len(mask))}
        more = {"messages": inner["messages"], "max_tokens": tokens.budget if running else 0}
        return observation, info | more
