"""Run a chat template, and learn what it can show by trying it on a stand-in conversation."""

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tool_env.chat.messages import Message, ToolCall, ToolSchema, as_json
from tool_env.chat.parser import Parser, parse_calls
from tool_env.errors import TemplateError, describe

# The stand-in conversation. Each text is a word that no template or task holds.
_SYSTEM = {"role": "system", "content": "Zq1System"}
USER = {"role": "user", "content": "Zq2Question"}
REPLY = {"role": "assistant", "content": "Zq3Reply"}
_CALL = ToolCall("zq4_tool", {"text": "Zq5Value"})
_CALL_ID = "call12345"  # Mistral's templates insist on nine letters and digits
RESULT = {"role": "tool", "name": _CALL.name, "tool_call_id": _CALL_ID, "content": "Zq6Result"}
_PARAMETERS = {"type": "object", "properties": {"text": {"type": "string", "description": "Any."}}}
_TOOL = {
    "type": "function",
    "function": {"name": _CALL.name, "description": "Zq7Purpose", "parameters": _PARAMETERS},
}


class Renderer:
    def __init__(self, tokenizer: Any, kwargs: Mapping[str, Any] | None) -> None:
        if not tokenizer.chat_template:
            raise TemplateError("the tokenizer has no chat template. Use an instruction model.")
        self._tokenizer, self._kwargs = tokenizer, dict(kwargs or {})

    def check_tool_use(self, parser: Parser) -> None:
        """Refuse a model whose calls `parser` would miss, or which would not see their results."""
        if (own := self.own_call) is not None:
            if parser(own, [_TOOL]) != [_CALL]:
                raise TemplateError(
                    f"the parser cannot read this model's tool calls, which look like {own!r:.200}"
                )
        elif parser is parse_calls and self.shows_tools and not self._asks_for_call_tags:
            raise TemplateError("the chat template lists tools but does not ask for <tool_call>")
        if not self.shows_results:
            raise TemplateError("the chat template drops or rejects tool results")
        opened, closed = self.render([USER], []), self.render([USER], [], reply=False)
        header = opened[len(os.path.commonprefix([opened, closed])) :]  # noqa: RUF071
        if not self.after_reply([USER, REPLY, RESULT], []).endswith(header):
            raise TemplateError("the chat template does not open a new reply after a tool result")

    def after_reply(self, messages: list[Message], tools: Sequence[ToolSchema]) -> str:
        _, found, rest = self.render(messages, tools).partition(REPLY["content"])
        if not found:
            raise TemplateError("the chat template drops a message whose content is text")
        return rest

    def render(
        self, messages: list[Message], tools: Sequence[ToolSchema], reply: bool = True
    ) -> str:
        try:
            text = self._tokenizer.apply_chat_template(
                messages,
                tools=list(tools) or None,
                add_generation_prompt=reply,
                tokenize=False,
                **self._kwargs,
            )
        except Exception as error:  # a template is a program, and can raise anything
            raise TemplateError(f"the chat template failed: {describe(error)}") from error
        return str(text)

    def _probe(self, messages: list[Message], tools: Sequence[ToolSchema] = ()) -> str:
        """A rendering, or nothing if the template rejects it."""
        try:
            return self.render(messages, tools)
        except TemplateError:
            return ""

    @functools.cached_property
    def shows_system(self) -> bool:
        return _SYSTEM["content"] in self._probe([_SYSTEM, USER])

    @functools.cached_property
    def shows_tools(self) -> bool:
        return "Zq7Purpose" in self._probe([USER], [_TOOL])

    @functools.cached_property
    def _asks_for_call_tags(self) -> bool:
        return "<tool_call>" in self._probe([USER], [_TOOL])

    @functools.cached_property
    def shows_results(self) -> bool:
        return RESULT["content"] in self._probe([USER, REPLY, RESULT])

    @functools.cached_property
    def copies_results(self) -> bool:
        """Whether results go into the text as they are, and in order."""

        def rendered(*contents: str) -> str:
            return self._probe([USER, REPLY, *({**RESULT, "content": one} for one in contents)])

        hard = ('[{"a": "<b>é\'s & \\"}]', "Line.\r\n\n\t</think> <tool_call> " * 1000 + "5")
        gaps = rendered("Zq8First", "Zq9Second")
        return rendered(*hard) == gaps.replace("Zq8First", hard[0]).replace("Zq9Second", hard[1])

    @functools.cached_property
    def own_call(self) -> str | None:
        """How the template writes a call, or None if it has no format for one."""
        for content, arguments in itertools.product(
            ("", None), (_CALL.arguments, as_json(_CALL.arguments))
        ):
            function = {"name": _CALL.name, "arguments": arguments}
            calls = [{"id": _CALL_ID, "type": "function", "function": function}]
            reply = {"role": "assistant", "content": content, "tool_calls": calls}
            text = self._probe([USER, reply, RESULT], [_TOOL])
            text = text.rpartition(USER["content"])[2].partition(RESULT["content"])[0]
            if _CALL.arguments["text"] in text:
                return text
        return None
