"""Run by test_ray.py, inside its network namespace."""

import itertools
import re
import subprocess
import time

import pytest

from fakes import (
    assert_whole,
    call,
    command,
    http_server,
    json_lines,
    run_cli,
    vllm_like,
    wait_until,
    write_lines,
)

REWARDS = """
import os, pathlib, random, time
from tool_env import Score, reward

@reward
def heavy(args, messages):
    steps = int(pathlib.Path(__file__).with_name("steps.txt").read_text())
    sum(n * n for n in range(steps))
    return Score(random.random(), f"{os.getpid()} {__file__}")
"""


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    memory = {"object_store_memory": 100_000_000}
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False, **memory}
    )
    cluster.second = cluster.add_node(num_cpus=1, **memory)
    yield cluster
    cluster.shutdown()


def prepare(project, groups, steps):
    (project / "rewards.py").write_text(REWARDS)
    (project / "steps.txt").write_text(str(steps))
    write_lines(
        project / "train.jsonl", [{"question": f"Q{n}", "answer": "A"} for n in range(groups)]
    )


def test_run_finishes_whole_while_a_node_is_killed(cluster, project, smol, tmp_path):
    prepare(project, groups=120, steps=500_000)
    file = tmp_path / "run" / "trajectories.jsonl"

    def sources():
        return (
            set(re.findall(r'"heavy":"(\d+) ([^"]+)"', file.read_text()))
            if file.exists()
            else set()
        )

    with http_server(vllm_like(smol)) as url:
        arguments = ["--server", url, "--ray", cluster.address, "--set", "rollout.concurrency=16"]
        with subprocess.Popen(command("rollout", project, "--out", file.parent, *arguments)) as job:
            try:
                wait_until(lambda: len(sources()) == 2 or job.poll() is not None)
                cluster.remove_node(cluster.second, allow_graceful=False)
                written = len(file.read_bytes().splitlines())
                assert job.wait(300) == 0
            finally:
                job.kill()
    assert written < 400
    assert_whole(file, groups=120, group_size=4)
    assert not any(path.startswith(str(project)) for _, path in sources())


def test_limits_hold_for_the_job_as_a_whole(cluster, project, smol, tmp_path):
    prepare(project, groups=12, steps=1)
    numbers, searches, live, peak = itertools.count(), [], set(), []

    def reply(body):
        live.add(key := next(numbers))
        time.sleep(0.2)
        peak.append(len(live))
        live.remove(key)
        return (
            "Done."
            if "<|im_start|>tool" in smol.decode(body["prompt"])
            else call("internet_search", query=str(key))
        )

    def wiki(handler, _):
        searches.append((time.monotonic(), handler.client_address))
        return 200, {"query": {"search": []}}

    with http_server(vllm_like(smol, reply)) as url, http_server(wiki) as api:
        settings = [
            "--set",
            f"tools.wikipedia={{api: '{api}', contact: me@example.org, requests_per_minute: 600}}",
            "--set",
            "rollout.concurrency=8",
        ]
        done = run_cli(
            "rollout",
            project,
            "--out",
            tmp_path / "run",
            "--server",
            url,
            "--ray",
            cluster.address,
            *settings,
        )
    assert done.returncode == 0, done.stderr
    assert max(peak) <= 8
    assert len(searches) == 48
    assert searches[-1][0] - searches[0][0] >= 4.6
    assert len({address for _, address in searches}) == 1  # one process made them all
    assert {
        one["messages"][3]["content"] for one in json_lines(tmp_path / "run" / "trajectories.jsonl")
    } == {"[]"}
