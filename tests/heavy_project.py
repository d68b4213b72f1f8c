"""A project whose reward takes CPU time, and says which process gave it."""

import re

from fakes import write_lines

REWARDS = """
import os, pathlib, random, time
from tool_env import Score, reward

@reward
def heavy(args, messages):
    steps = int(pathlib.Path(__file__).with_name("steps.txt").read_text())
    sum(n * n for n in range(steps))
    return Score(random.random(), f"{os.getpid()} {__file__}")
"""


def prepare(project, groups, steps):
    (project / "rewards.py").write_text(REWARDS)
    (project / "steps.txt").write_text(str(steps))
    write_lines(
        project / "train.jsonl", [{"question": f"Q{n}", "answer": "A"} for n in range(groups)]
    )


def sources(file):
    """The process id and the module's path behind each reward so far."""
    return set(re.findall(r'"heavy":"(\d+) ([^"]+)"', file.read_text() if file.exists() else ""))
