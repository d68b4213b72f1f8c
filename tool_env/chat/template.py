"""Render an episode through the model's own chat template, one piece at a time.

Templates rewrite history (Qwen3 drops old reasoning), so a conversation is never rendered twice.
The text that follows a reply is cut from the rendering of a short stand-in conversation.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from tool_env.chat.messages import BadCall, Message, ToolSchema, as_json
from tool_env.chat.parser import CALL_FORMAT, read_call, with_calls_as_text
from tool_env.chat.renderer import REPLY, RESULT, USER, Renderer
from tool_env.chat.vocabulary import Vocabulary
from tool_env.errors import TemplateError

_FRAMES_KEPT = 1000
_OPEN_THINK = re.compile(r"<think>\s*\Z")


@dataclass(frozen=True, slots=True)
class Prompt:
    """Ids that end where the model is to speak."""

    ids: list[int]
    reply_start: str
    """What the template has already written of the reply: `<think>`, or nothing."""


class ChatTemplate:
    def __init__(self, vocabulary: Vocabulary, kwargs: Mapping[str, Any] | None = None) -> None:
        self.vocabulary = vocabulary
        self.renderer = Renderer(vocabulary.tokenizer, kwargs)
        self._frames: dict[bytes, list[str]] = {}
        ending = vocabulary.encode(self.renderer.after_reply([USER, REPLY], []).lstrip())
        if not ending or ending[0] not in vocabulary.added_ids:
            raise TemplateError("the chat template does not end a reply with a token of its own")
        self.end_of_turn = ending[0]
        self.stop_ids = tuple(
            sorted({self.end_of_turn, vocabulary.tokenizer.eos_token_id} - {None})
        )

    def first_prompt(self, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> Prompt:
        return self._prompt(self.first_text(messages, tools))

    def first_text(self, messages: Sequence[Message], tools: Sequence[ToolSchema]) -> str:
        """A task's messages and tools, up to where the model is to speak."""
        prepared = [self.prepare(message) for message in messages]
        tools = _map_text(list(tools), self.vocabulary.as_content)  # an MCP server wrote some
        if tools and not self.renderer.shows_tools:
            prepared, tools = with_tools_in_system(prepared, tools), []
        roles = {message["role"] for message in prepared}
        if "system" in roles and not self.renderer.shows_system:
            raise TemplateError("the chat template drops or rejects system messages")
        if "tool" in roles and not self.renderer.shows_results:
            raise TemplateError("the chat template drops or rejects tool results")
        return self.renderer.render(prepared, tools)

    def next_prompt(
        self, first: Message, new: Sequence[Message], tools: Sequence[ToolSchema], last_id: int
    ) -> Prompt:
        """The ids to append for the `new` messages, after a reply that ended with `last_id`."""
        prompt = self._prompt(self.next_text(first, new, tools))
        if last_id == self.end_of_turn and last_id in prompt.ids[:2]:
            # The engine stops at the end-of-turn token, so what follows it is ours to add.
            return Prompt(prompt.ids[prompt.ids.index(last_id) + 1 :], prompt.reply_start)
        return prompt

    def next_text(self, first: Message, new: Sequence[Message], tools: Sequence[ToolSchema]) -> str:
        """What follows a reply's content: the end of its turn, the `new` messages and a header.

        `first` is the conversation's first message: a system message can change the header.
        """
        system = [first] if first["role"] == "system" else []
        inert = self.vocabulary.as_data  # a name, too, is the model's own text
        answers = [{key: inert(text) for key, text in message.items()} for message in new]
        shown = tools if self.renderer.shows_tools else []
        text = self._from_frame(system, answers, shown)
        return text or self.renderer.after_reply([*system, USER, REPLY, *answers], shown)

    def reply_text(self, prompt: Prompt, ids: Sequence[int]) -> str:
        """The content of the message that the model wrote as `ids`, without its stop token."""
        stopped = self._is_stop(ids[-1])
        return prompt.reply_start + self.vocabulary.decode(ids[:-1] if stopped else ids)

    def _is_stop(self, last_id: int) -> bool:
        """A model's generation config may name more stop tokens than its template does."""
        return last_id in self.stop_ids or last_id in self.vocabulary.control_ids

    def was_cut(self, ids: Sequence[int], budget: int) -> bool:
        """Whether a reply ran out of tokens, where the engine does not say."""
        return len(ids) == budget and not self._is_stop(ids[-1])

    def prepare(self, message: Message) -> Message:
        """A message as the template must get it: its text inert, its calls' arguments objects."""
        if message["role"] == "tool":
            return _map_text(message, self.vocabulary.as_data)  # type: ignore[no-any-return]
        if "tool_calls" in message:
            message = self._with_calls(message)
        return _map_text(message, self.vocabulary.as_content)  # type: ignore[no-any-return]

    def _with_calls(self, message: Message) -> Message:
        functions = []
        for entry in message["tool_calls"]:
            if isinstance(call := read_call(entry["function"]), BadCall):
                raise TemplateError(f"a call of {call.name} in the prompt is bad: {call.problem}")
            functions.append({"name": call.name, "arguments": call.arguments})
        if self.renderer.own_call is not None:
            pairs = zip(message["tool_calls"], functions, strict=True)
            return {**message, "tool_calls": [{**old, "function": new} for old, new in pairs]}
        return with_calls_as_text(message)

    def _from_frame(
        self, system: list[Message], results: list[Message], tools: Sequence[ToolSchema]
    ) -> str | None:
        """The text after a reply, from a kept rendering with gaps in it, where that is exact."""
        contents = [one["content"] for one in results]
        # A template may trim a result, skip an empty one, and read meaning into a user's words.
        plain = all(one["role"] == "tool" for one in results) and all(
            one and one == one.strip() for one in contents
        )
        if not plain or not self.renderer.copies_results:
            return None
        gaps = [{**one, "content": RESULT["content"]} for one in results]
        key = msgspec.json.encode([system, gaps, tools])
        if (frame := self._frames.get(key)) is None:
            if len(self._frames) > _FRAMES_KEPT:
                self._frames.clear()
            text = self.renderer.after_reply([*system, USER, REPLY, *gaps], tools)
            frame = self._frames[key] = text.split(RESULT["content"])
        if len(frame) != len(contents) + 1:
            return None
        return "".join(itertools.chain(*zip(frame, [*contents, ""], strict=True)))

    def _prompt(self, text: str) -> Prompt:
        return Prompt(self.vocabulary.encode(text), opened_reply(text))


def _map_text(value: Any, change: Any) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): _map_text(item, change) for key, item in value.items()}
    return [_map_text(item, change) for item in value] if isinstance(value, list) else value


def opened_reply(prompt: str) -> str:
    """What a prompt has already written of the reply: `<think>`, or nothing."""
    return opened[0] if (opened := _OPEN_THINK.search(prompt[-32:])) else ""


def with_tools_in_system(messages: list[Message], tools: Sequence[ToolSchema]) -> list[Message]:
    if not tools:
        return messages
    listing = "\n".join(map(as_json, tools))
    text = (
        f"You can call these tools:\n<tools>\n{listing}\n</tools>\nTo call one, write {CALL_FORMAT}"
    )
    first, *rest = messages
    if first["role"] == "system":
        return [{**first, "content": f"{first['content']}\n\n{text}"}, *rest]
    return [{"role": "system", "content": text}, *messages]
