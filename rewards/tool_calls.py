"""`tool_calls`: whether the last reply makes the right calls, in whatever format it writes them."""

import dataclasses
import functools

from tool_env.chat.messages import BadCall, Message, ToolCall, last_message
from tool_env.chat.parser import calls_of, is_unfinished
from tool_env.rewards import bfcl, exact_calls
from tool_env.rewards.reward import Builtin, Reward, RewardArgs, Score


def _right_replies(args: RewardArgs) -> list[Message]:
    if "possible_answers" in args.metadata:
        calls = bfcl.right_calls(args.metadata["possible_answers"], args.metadata.get("functions"))
        functions = [dataclasses.asdict(call) for call in calls]
    else:
        functions = exact_calls.ground_truth(args)
    return [
        {"role": "assistant", "content": "", "tool_calls": [{"function": one} for one in functions]}
    ]


@functools.partial(Reward, builtin=Builtin(_right_replies))
def tool_calls(args: RewardArgs, messages: list[Message]) -> Score:
    """1 if the calls fit BFCL's `possible_answers`, or else equal the `ground_truth`."""
    message, calls = last_message(messages), list[ToolCall]()
    for call in calls_of(message, args.parser, args.tools):
        if isinstance(call, BadCall):
            return Score(0, call.problem)
        calls.append(call)
    if not calls and is_unfinished(message["content"]):
        # Running out of tokens is not a decision to make no call.
        return Score(0, "the reply ends inside its reasoning or a call")
    if "possible_answers" in args.metadata:
        answers, functions = args.metadata["possible_answers"], args.metadata.get("functions")
        problem = bfcl.difference(calls, answers, functions)
    else:
        made = [{"name": call.name, "arguments": call.arguments} for call in calls]
        problem = exact_calls.difference(made, exact_calls.ground_truth(args))
    return Score(problem is None, problem or "the calls match")
