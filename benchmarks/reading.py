"""`report`, `view` and a resume on a run of 100,000 episodes of the rollout workload: python reading.py DATA"""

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


def make_run(folder, rollout):
    """Sample 125 groups, and repeat them under new numbers."""
    rows = (
        {
            "messages": workload.prompt(n),
            "rewards": ["accuracy"],
            "metadata": {"expected_answer": "1900"},
        }
        for n in range(GROUPS + 1)
    )
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (folder / "config.yml").write_text("data: {group_size: 16}")
    (folder / "env.py").write_text(
        f"import sys\nsys.path.append({str(Path(workload.__file__).parent)!r})\nimport tool_env, workload\nsearch = tool_env.tool(lambda query: workload.search({str(DATA)!r}, query), name='search')"
    )
    subprocess.run([*rollout, "--limit", "125"], check=True, capture_output=True)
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


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


if __name__ == "__main__":
    port = free_port()
    server = [sys.executable, workload.__file__, DATA, str(port)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(server, f"http://127.0.0.1:{port}/health", Path(scratch, "log")),
    ):
        rollout = [
            *COMMAND,
            "rollout",
            scratch,
            "--out",
            f"{scratch}/run",
            "--server",
            f"127.0.0.1:{port}",
            "--model",
            "3",
        ]
        run = make_run(Path(scratch), rollout)
        size, started = run.path.stat().st_size, time.perf_counter()
        with psutil.Popen(rollout, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            while run.path.stat().st_size == size and job.poll() is None:
                time.sleep(0.02)
            print(
                f"resume, to its first new group: {time.perf_counter() - started:.1f} s, {peak_megabytes(job):.0f} MB"
            )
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
            print(f"  peak memory: {peak_megabytes(viewer):.0f} MB")
            viewer.kill()
