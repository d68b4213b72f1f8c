"""A model behind an OpenAI-compatible chat API. It gives no token ids, so it is for evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

from tool_env.chat.endpoint import ChatEndpoint, Choice
from tool_env.chat.messages import Message, ToolCall, as_json
from tool_env.chat.parser import read_call
from tool_env.rollouts.engines.engine import Capacity

_REASONING = ("reasoning", "reasoning_content")  # vLLM's name for it, and DeepSeek's


class ChatAPI:
    """`options` join each request, and None takes a field out of it."""

    capacity = Capacity(episodes=32)

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key_env: str = "OPENAI_API_KEY",
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.model = model
        self._endpoint = ChatEndpoint(url, model, api_key_env, options or {})

    async def complete(self, messages: Sequence[Message], **fields: Any) -> Choice:
        return await self._endpoint.complete(for_api(messages), **fields)

    async def close(self) -> None:
        pass


def for_api(messages: Sequence[Message]) -> list[Message]:
    """The conversation with only what the API allows."""
    sent: list[Message] = []
    awaited: list[str] = []  # the ids of the last reply's calls that have no result yet
    for number, message in enumerate(messages):
        role, content = message["role"], message["content"]
        if role == "tool" and awaited:
            given = message.get("tool_call_id")
            call_id = awaited.pop(awaited.index(given) if given in awaited else 0)
            sent.append({"role": role, "tool_call_id": call_id, "content": content})
        elif role == "tool":  # its call was written as text, and the API knows of no such call
            wrapped = f"<tool_response>\n{content}\n</tool_response>"
            if number and messages[number - 1]["role"] == "tool" and sent[-1]["role"] == "user":
                wrapped = f"{sent.pop()['content']}\n{wrapped}"
            sent.append({"role": "user", "content": wrapped})
        else:
            calls = [
                _call(one, f"call_{number}_{n}")
                for n, one in enumerate(message.get("tool_calls", ()))
            ]
            awaited = [call["id"] for call in calls]
            sent.append(
                {"role": role, "content": content} | ({"tool_calls": calls} if calls else {})
            )
            # Only a server that sent this gets it back. Qwen3 rereads it within a tool loop.
            sent[-1] |= {key: message[key] for key in _REASONING if key in message}
    return sent


def _call(entry: dict[str, Any], spare_id: str) -> dict[str, Any]:
    # Servers parse the arguments of past calls. The model's bad JSON must not fail the request.
    call = read_call(entry["function"])
    arguments = as_json(call.arguments if isinstance(call, ToolCall) else {})
    function = {"name": entry["function"]["name"], "arguments": arguments}
    return {**entry, "id": entry.get("id") or spare_id, "function": function}
