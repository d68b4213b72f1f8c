"""Scorers, the task reader and the import: python scoring.py DATA"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tool_env import RewardArgs, load_tasks
from tool_env.rewards import accuracy, tool_n1

DATA = Path(sys.argv[1])


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def rate(reward, key, cases):
    given = [
        (RewardArgs({key: row[key]}), [{"role": "assistant", "content": row["reply"]}])
        for row in cases
    ]
    first, *later = (
        len(given) / seconds(lambda: [reward(*one) for one in given]) for _ in range(6)
    )
    print(
        f"{reward.name}: {statistics.median(later):,.0f} replies/s, or {first:,.0f} on tasks not seen before"
    )


if __name__ == "__main__":
    rate(accuracy, "expected_answer", rows("answers/cases.jsonl"))
    rate(tool_n1, "ground_truth", rows("tool_calls/tool_n1_scores.jsonl"))
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("train", "cited_questions"):
            lines = (DATA / f"simpleqa/{name}.jsonl").read_bytes().splitlines()
            (path := Path(scratch, "tasks.jsonl")).write_bytes(b"\n".join((lines * 1000)[:100_000]))
            print(f"100,000 tasks like {name}.jsonl: {seconds(load_tasks, path):.1f} s")
    for code in ("import gymnasium", "import tool_env", "from tool_env import ToolUseEnv"):
        times = [seconds(subprocess.check_call, [sys.executable, "-c", code]) for _ in range(5)]
        print(f"{code}: {statistics.median(times) * 1000:.0f} ms")
