"""Messages, tool calls and the reply parser. Templates and tokens are in their own modules."""

from tool_env.chat.messages import BadCall, Message, ToolCall, ToolSchema
from tool_env.chat.parser import Parser, parse_calls

__all__ = ["BadCall", "Message", "Parser", "ToolCall", "ToolSchema", "parse_calls"]
