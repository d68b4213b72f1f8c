"""The time of one `ToolUseEnv.step`, with a tool that does nearly nothing, and of a vector step."""

import statistics
import time

from tool_env import ToolUseEnv, ToolUseVectorEnv, load_tasks

EPISODES = 5000
REPLIES = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>', "Final Answer: 3"


def add(a: int, b: int) -> int:
    return a + b


def slow_add(a: int, b: int) -> int:
    time.sleep(0.1)
    return a + b


def vector_steps(count):
    env = ToolUseEnv(load_tasks([{"question": "1 + 2?", "answer": "3"}]), [slow_add], max_turns=99)
    envs = ToolUseVectorEnv(env, count)
    envs.reset()
    for _ in range(20):
        started = time.perf_counter()
        observations = envs.step([REPLIES[0].replace("add", "slow_add")] * count)[0]
        yield (time.perf_counter() - started) * 1000
        assert all(one["messages"][-1]["content"] == "3" for one in observations)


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
    for count in (64, 640):
        first, *rest = vector_steps(count)
        print(
            f"{count} environments, 100 ms tool: first step {first:.0f} ms, then {statistics.median(rest):.0f} ms"
        )
