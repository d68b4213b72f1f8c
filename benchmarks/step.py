"""The time of one `ToolUseEnv.step`, with a tool that does nearly nothing."""

import time

from tool_env import ToolUseEnv, load_tasks

EPISODES = 5000
REPLIES = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>', "Final Answer: 3"


def add(a: int, b: int) -> int:
    return a + b


if __name__ == "__main__":
    for timeout in (60, None):
        env = ToolUseEnv(
            load_tasks([{"question": "1 + 2?", "answer": "3"}]), [add], tool_timeout=timeout
        )
        seconds = dict.fromkeys(REPLIES, 0.0)
        for _ in range(EPISODES):
            env.reset()
            for reply in REPLIES:
                started = time.perf_counter()
                env.step(reply)
                seconds[reply] += time.perf_counter() - started
        call, last = (total / EPISODES * 1e6 for total in seconds.values())
        print(f"tool_timeout={timeout}: {call:.0f} µs for a call, {last:.0f} µs for the last step")
