"""`report` and `view` on a run of 100,000 episodes of the rollout workload: python reading.py DATA"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import psutil
import requests
import workload

from tool_env.rollouts import load_run

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services import free_port, running

DATA, GROUPS, COMMAND = Path(sys.argv[1]).resolve(), 6250, [sys.executable, "-m", "tool_env.cli"]


def make_run(folder):
    """Sample 125 groups, and repeat them under new numbers."""
    port = free_port()
    rows = (
        {
            "messages": workload.prompt(n),
            "rewards": ["accuracy"],
            "metadata": {"expected_answer": "1900"},
        }
        for n in range(125)
    )
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "config.yml").write_text("data: {group_size: 16}")
    (folder / "env.py").write_text(
        f"import sys\nsys.path.append({str(Path(workload.__file__).parent)!r})\nimport tool_env, workload\nsearch = tool_env.tool(lambda query: workload.search({str(DATA)!r}, query), name='search')"
    )
    with running(
        [sys.executable, workload.__file__, DATA, str(port)],
        f"http://127.0.0.1:{port}/health",
        folder / "log",
    ):
        subprocess.run(
            [
                *COMMAND,
                "rollout",
                folder,
                "--out",
                folder / "run",
                "--server",
                f"127.0.0.1:{port}",
                "--model",
                "3",
            ],
            check=True,
            capture_output=True,
        )
    run = load_run(folder / "run")
    groups = list(run.groups())
    with run.path.open("wb") as file:
        for number in range(GROUPS):
            file.write(
                msgspec.json.Encoder().encode_lines(
                    [dataclasses.replace(one, group=number) for one in groups[number % 125]]
                )
            )
    return run


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run = make_run(Path(scratch))
        seconds = timed(
            lambda: subprocess.run(
                [*COMMAND, "report", run.folder], check=True, capture_output=True
            )
        )
        print(f"report on {run.path.stat().st_size / 1e9:.1f} GB: {seconds:.1f} s")
        started = time.perf_counter()
        with psutil.Popen(
            [*COMMAND, "view", run.folder, "--port", "0"], stdout=subprocess.PIPE, text=True
        ) as viewer:
            url = viewer.stdout.readline().strip()
            requests.get(url, timeout=60).raise_for_status()
            print(f"view, first page: {time.perf_counter() - started:.1f} s")
            for page in (
                "?sort=-reward&page=99",
                "?q=appearance+77",
                "?q=zzzz",
                "group/6000",
                "group/17/3",
                "group/17/3/tokens",
            ):
                seconds = timed(
                    lambda page=page: requests.get(url + page, timeout=60).raise_for_status()
                )
                print(f"  /{page}: {seconds * 1000:.0f} ms")
            peak = next(
                line
                for line in Path(f"/proc/{viewer.pid}/status").read_text().splitlines()
                if "VmHWM" in line
            )
            print(f"  peak memory: {int(peak.split()[1]) / 1024:.0f} MB")
            viewer.kill()
