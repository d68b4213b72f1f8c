"""Offline search: its quality on public questions, then its speed on indexes of growing size.

    python benchmarks/search.py DATA [PASSAGES ...]

DATA is the folder of public data. Larger corpora are made by dealing out its sentences at random,
which keeps the words as common as they really are.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tool_env import Task, ToolUseEnv
from tool_env.tools import wikipedia_search


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def build(sources, out):
    """Run `tool-env index`. Returns its seconds, and its peak MB with and without mapped files."""
    started, resident, own = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "tool_env.cli", "index", *sources, "--out", out]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        memory = process.memory_info()
        resident, own = max(resident, memory.rss), max(own, memory.rss - memory.shared)
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - started, resident / 1e6, own / 1e6


def quality(data, scratch):
    passages = rows(data / "wikipedia/passages.jsonl")
    linked = scratch / "linked.jsonl"
    linked.write_text("".join(json.dumps({**row, "url": row["id"]}) + "\n" for row in passages))
    build([linked, data / "simpleqa/cited_pages.jsonl"], scratch / "small")
    search = wikipedia_search(index=scratch / "small")
    questions = rows(data / "wikipedia/questions.jsonl")
    recalled = [
        {str(n) for n in row["passage_ids"]} & {one["link"] for one in search(row["question"])}
        for row in questions
    ]
    print(f"recall@5: {sum(map(bool, recalled)) / len(questions):.3f}")
    questions += [
        {"question": row["problem"], "answers": [row["answer"].strip(" .")], "source": "simpleqa"}
        for row in rows(data / "simpleqa/cited_questions.jsonl")
    ]
    for source in ("xquad", "simpleqa", "hotpotqa", "musique"):
        held = [
            any(
                answer.lower() in one["snippet"].lower()
                for one in search(row["question"])
                for answer in row["answers"]
            )
            for row in questions
            if row["source"] == source
        ]
        print(f"a snippet holds the answer, {source}: {sum(held) / len(held):.1%} of {len(held)}")
    return passages, [row["question"] for row in questions]


def speed(passages, questions, count, scratch):
    rng, corpus, index = random.Random(0), scratch / "corpus.jsonl", scratch / str(count)
    sentences = [one for row in passages for one in re.split(r"(?<=\.) ", row["text"].strip())]
    with corpus.open("w") as file:
        for _ in range(count):
            text = " ".join(rng.choices(sentences, k=4))[:1000]
            print(json.dumps({"title": rng.choice(passages)["title"], "text": text}), file=file)
    seconds, resident, own = build([corpus], index)
    size = sum(file.stat().st_size for file in index.iterdir()) / 1e6
    print(f"{count:,} passages, {corpus.stat().st_size / 1e6:,.0f} MB of JSON:")
    print(f"  built in {seconds:.0f} s, {size:,.0f} MB on disk")
    print(f"  peak memory {resident:.0f} MB, or {own:.0f} MB without mapped files")

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    started = time.perf_counter()
    search = wikipedia_search(index=index, cache=False)
    print(f"  opens in {(time.perf_counter() - started) * 1000:.1f} ms")
    env = ToolUseEnv([Task([{"role": "user", "content": "?"}])], [search])

    def step(question):
        env.reset()
        call = {"name": "internet_search", "arguments": {"query": question}}
        env.step(f"<tool_call>{json.dumps(call)}</tool_call>")

    for name, ask in (("the tool, first pass", search), ("the tool", search), ("env.step", step)):
        started = time.perf_counter()
        for question in questions:
            ask(question)
        print(f"  {name}: {len(questions) / (time.perf_counter() - started):,.0f} searches/s")
    print(f"  memory after searching: {psutil.Process().memory_info().rss / 1e6:.0f} MB")
    os.sched_setaffinity(0, cores)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        real = quality(Path(sys.argv[1]), Path(folder))
        for size in map(int, sys.argv[2:] or (300_000, 3_000_000)):
            speed(*real, size, Path(folder))
