"""Coverage-guided fuzzing of the parser and the scorers: `make fuzz`. pytest does not collect it."""

import json
import math
import sys

import atheris

with atheris.instrument_imports(include=["tool_env"]):
    from tool_env import RewardArgs, Task, ToolUseEnv
    from tool_env.chat.parser import parse_calls, prose
    from tool_env.integrations.verl import compute_score
    from tool_env.rewards import BUILTIN, accuracy

# Bytes from 128 on stand for these, so that the fuzzer need not find each by chance.
PIECES = [
    *(f"<{end}{tag}>" for end in ("", "/") for tag in ("think", "tool_call", "answer")),
    *("<function=f>", "</function>", "<parameter=a>", "<parameter=b>", "</parameter>"),
    *('<tool_call>{"name": "f", "arguments": {"a": ', "}}</tool_call>", '"arguments"', '"name"'),
    *(
        "Final Answer: ",
        "\nassistant\n",
        "<tool_response>",
        "true",
        "null",
        "NaN",
        "1e999",
        "9" * 400,
    ),
    *(
        "\\ud800",
        "\\u0000",
        "\ud800",
        "(acceptable range: ",
        " and ",
        " or ",
        " to ",
        " of ",
        "the ",
    ),
    *"May half third million hundred twenty one minus 1986 km feet Dr. John Ohio VIII BC".split(),
    *"½ ² − – ’ ″ é ß İ ٣ ３ Ⅷ € ✓ \u0301 \u200b \u00a0 東 \\frac{1}{2} \\boxed{".split(" "),
]
TYPES = {"a": {"type": "integer"}, "b": {"type": "array", "items": {"type": "dict"}}}
FUNCTIONS = [{"name": "f", "parameters": {"type": "dict", "properties": TYPES}}]
BFCL = {"functions": FUNCTIONS, "possible_answers": [{"f": {"a": [1], "b": ["", [{"k": [1]}]]}}]}
TRUTH = [{"name": "f", "arguments": {"a": 1}}]


def f(a: float, b: list[dict] | None = None) -> list:
    return [a, b]


ENV = ToolUseEnv([Task([{"role": "user", "content": "?"}])], [f], tool_timeout=None)


def check(data):
    text = "".join(chr(byte) if byte < 128 else PIECES[byte % len(PIECES)] for byte in data)
    expected, _, reply = text.rpartition("\0")
    ENV.reset()
    messages = ENV.step(reply)[0]["messages"]
    json.dumps(messages, ensure_ascii=False).encode()  # it can be written to disk
    reply, messages = messages[1]["content"], messages[:2]
    assert len(prose(reply)) <= len(reply)
    if "think>" not in reply:
        assert parse_calls(f"<think>{reply}</think>") == []
    expected = expected.encode(errors="replace").decode().strip()[:2000] or "1986"
    args = RewardArgs({"expected_answer": expected, "ground_truth": TRUTH})
    assert all(math.isfinite(reward(args, messages)) for reward in BUILTIN.values())
    assert BUILTIN["tool_calls"](RewardArgs(BFCL), messages) in (0, 1)
    assert accuracy(args, [{"role": "assistant", "content": f"Final Answer: {reply}"}]) in (0, 1)
    assert compute_score("qa", reply, [expected]) in (0, 1)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
