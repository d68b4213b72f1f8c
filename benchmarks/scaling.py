"""Time each command and public function at a small, a usual and ten times the usual size.

python scaling.py DATA [WORD]: only the rows whose name has WORD in it.
"""

import contextlib
import csv
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import requests
import workload

import tool_env
from tool_env.chat import parse_calls
from tool_env.chat.vocabulary import load_tokenizer
from tool_env.integrations.verl import compute_score
from tool_env.rewards import BUILTIN
from tool_env.rollouts import load_run, to_arrays

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from services import free_port, running

DATA, WORD = str(Path(sys.argv[1]).resolve()), "".join(sys.argv[2:])
TOKENIZER = load_tokenizer(f"{DATA}/qwen3-tokenizer")
TEXTS = [one["text"] for one in workload.passages(DATA)]
CALL = '<tool_call>{"name": "look", "arguments": {"place": 7}}</tool_call>'
CODE = f"""
import workload
from tool_env import tool
@tool
def search(query: str): return workload.search({DATA!r}, query)
"""


def look(place: int) -> str:
    return " ".join(TEXTS[place : place + 5])


def command(*words, **options):
    words = [sys.executable, "-m", "tool_env.cli", *map(str, words)]
    here = Path(__file__).parent
    subprocess.run(words, check=True, capture_output=True, cwd=here, **options)


def write_project(folder, tasks):
    with (folder / "tasks.csv").open("w") as file:
        rows = ((f"{n}. {TEXTS[n % len(TEXTS)]}?", 1900 + n % 90) for n in range(tasks))
        csv.writer(file).writerows([("question", "answer"), *rows])
    (folder / "config.yml").write_text(
        "data: {train_file: tasks.csv, group_size: 16, val_split: 0.01}"
    )
    (folder / "env.py").write_text(CODE)


def on_tasks(folder, count, url):
    write_project(folder, count)
    tasks = tool_env.load_tasks(folder / "tasks.csv")
    yield "load_tasks", lambda: tool_env.load_tasks(folder / "tasks.csv")
    yield "ToolUseEnv", lambda: tool_env.ToolUseEnv(tasks, [look])
    yield "gym.make", lambda: gym.make("tool_env/ToolUse-v0", tasks=tasks, tools=[look]).reset()
    yield "gym.make_vec, 64", lambda: gym.make_vec("tool_env/ToolUse-v0", 64, tasks=tasks).reset()
    yield "load_project", lambda: tool_env.load_project(folder)
    yield "check", lambda: command("check", folder)
    yield "play", lambda: command("play", folder, input=b"Final Answer: 1900\n")
    yield "export verl", lambda: command("export", folder, "--format=verl", "--out", folder / "v")
    first = ("--server", url, "--model=3", "--limit=1")
    yield "rollout of one", lambda: command("rollout", folder, "--out", folder / "run", *first)


def on_episodes(folder, count, url):
    write_project(folder, count // 16 + count // 1000 + 1)
    run = folder / "run"
    job = ("rollout", folder, "--out", run, "--server", url, "--model=3", f"--limit={count // 16}")
    yield "rollout", lambda: command(*job)
    if not run.exists():
        command(*job)
    yield "rollout, resumed", lambda: command(*job)
    yield "report", lambda: command("report", run)
    yield "report of two", lambda: command("report", run, run)
    yield "view", lambda: first_page(run)
    yield (
        "play --from",
        lambda: command("play", folder, f"--from={run}:{count // 16 - 1}:0", input=b""),
    )
    yield "rescore", lambda: command("rescore", run, "--project", folder, "--out", folder / "again")
    yield "verify", lambda: command("verify", run, "--episodes=0")
    yield (
        "export parquet",
        lambda: command("export", run, "--format=parquet", "--out", folder / "p"),
    )
    yield (
        "export sft",
        lambda: command("export", run, "--format=sft", "--min-reward=0", "--out", folder / "s"),
    )
    yield "load_run", lambda: sum(1 for _ in load_run(run))
    yield "to_arrays", lambda: [to_arrays(group) and None for group in load_run(run).groups()]


def first_page(run):
    words = [sys.executable, "-m", "tool_env.cli", "view", run, "--port=0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as viewer:
        requests.get(viewer.stdout.readline().strip()).raise_for_status()
        viewer.terminate()


def on_pages(folder, count, url):
    draw = random.Random(1)
    pages = (
        {"title": f"Page {n}", "text": " ".join(draw.choices(TEXTS, k=8))} for n in range(count)
    )
    (folder / "pages.jsonl").write_text("\n".join(map(json.dumps, pages)))
    yield "index", lambda: command("index", folder / "pages.jsonl", "--out", folder / "index")


def on_turns(folder, count, url):
    rows = [{"question": "When?", "answer": "1900"}]
    env = tool_env.ToolUseEnv(tool_env.load_tasks(rows), [look], max_turns=count)
    ids = TOKENIZER.encode(CALL + TOKENIZER.eos_token)
    for name, own, action in [
        ("step", env, CALL),
        ("TextWrapper", tool_env.TextWrapper(env, TOKENIZER), CALL),
        ("TokenWrapper", tool_env.TokenWrapper(env, TOKENIZER), ids),
        ("vector step, 64", tool_env.ToolUseVectorEnv(env, 64), [CALL] * 64),
    ]:
        own.reset()
        yield name, lambda own=own, action=action: [own.step(action)[1] for _ in range(count)]


def on_characters(folder, count, url):
    thought = " ".join(itertools.islice(itertools.cycle(TEXTS), count // 150))[:count]
    reply = f"<think>{thought}</think>{CALL}\nFinal Answer: 1900"
    args = tool_env.RewardArgs({"expected_answer": "1900", "ground_truth": "[]"})
    messages = [{"role": "assistant", "content": reply}]
    yield "1,000 parse_calls", lambda: [parse_calls(reply) for _ in range(1000)]
    yield "1,000 compute_score", lambda: [compute_score("qa", reply, "1900") for _ in range(1000)]
    for name in ("accuracy", "tool_n1", "tool_calls", "exact_match", "accuracy_jaro_winkler"):
        yield (
            f"1,000 {name}",
            lambda name=name: [BUILTIN[name](args, messages) for _ in range(1000)],
        )


SIZES = {
    on_tasks: (20, 20_000, 200_000),
    on_episodes: (32, 2048, 20_480),
    on_pages: (20, 20_000, 200_000),
    on_turns: (2, 10, 100),
    on_characters: (200, 8000, 80_000),
}

if __name__ == "__main__":
    url = f"http://127.0.0.1:{(port := free_port())}"
    server = [sys.executable, workload.__file__, DATA, str(port)]
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(running(server, f"{url}/health", scratch / "log"))
        for cases, sizes in SIZES.items():
            seconds = {}
            for size in sizes:
                for name, work in cases(Path(tempfile.mkdtemp(dir=scratch)), size, url):
                    if WORD in name:
                        started = time.perf_counter()
                        work()
                        seconds.setdefault(name, []).append(time.perf_counter() - started)
            print(f"\nSeconds at {', '.join(map(str, sizes))} {cases.__name__[3:]}")
            for name, times in seconds.items():
                print(
                    f"{name:28}",
                    *(f"{one:9.4f}" for one in times),
                    f"  x{times[2] / times[1]:.1f}",
                    flush=True,
                )
