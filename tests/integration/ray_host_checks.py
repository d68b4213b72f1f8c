"""Run by test_ray.py: a cluster of two hosts, each a network namespace, with a link between."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fakes import SMOL, assert_whole, command, http_server, run_cli, vllm_like, wait_until
from heavy_project import prepare, sources

NEAR, FAR = "192.0.2.1", "192.0.2.2"
HEAD = f"{NEAR}:6380"


@contextlib.contextmanager
def process(words):
    started = psutil.Popen(words)
    try:
        yield started
    finally:
        for one in [*started.children(recursive=True), started] if started.is_running() else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                one.kill()
        started.wait()


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


@pytest.fixture(autouse=True)
def two_hosts(monkeypatch):
    monkeypatch.delenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")  # it puts every node on loopback
    monkeypatch.setenv("RAY_health_check_timeout_ms", "2000")  # or a cut takes a minute to notice
    ray = Path(sys.executable).with_name("ray")
    start = f"{ray} start --block --num-cpus 1 --object-store-memory 100000000 --node-ip-address"
    status = f"{ray} status --address {HEAD} 2> /dev/null"
    far = f"""
        ip link set lo up
        until ip address add {FAR}/24 dev far 2> /dev/null; do sleep 0.1; done
        ip link set far up
        until {ray} health-check --address {HEAD} 2> /dev/null; do sleep 1; done
        exec {start} {FAR} --address {HEAD}
    """
    with process(["unshare", "--net", "sh", "-ec", far]) as other:
        here = Path("/proc/self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{other.pid}/ns/net").readlink() != here)
        shell(f"""
            ip link add near type veth peer name far netns {other.pid}
            ip address add {NEAR}/24 dev near
            ip link set near up
        """)
        try:
            with process(f"{start} {NEAR} --head --port 6380 --include-dashboard false".split()):
                shell(f"until {status} | grep -q '/2.0 CPU'; do sleep 1; done")
                yield
        finally:
            shell("ip link delete near")


def test_run_finishes_whole_when_the_link_to_a_live_worker_is_cut(project, smol, tmp_path):
    prepare(project, groups=60, steps=500_000)
    file = tmp_path / "run" / "trajectories.jsonl"
    with http_server(vllm_like(smol), NEAR) as url:
        options = ["--server", url, "--ray", HEAD, "--set", "rollout.concurrency=16"]
        with process(command("rollout", project, "--out", file.parent, *options)) as job:
            wait_until(lambda: len(sources(file)) == 2 or job.poll() is not None)
            shell("ip link set near down")
            written = len(file.read_bytes().splitlines())
            assert job.wait(300) == 0
    assert written < 200
    assert_whole(file, groups=60, group_size=4)


def test_server_that_only_this_host_can_reach_is_named(project, smol, tmp_path):
    prepare(project, groups=60, steps=500_000)
    with http_server(vllm_like(smol)) as url:
        options = ["--out", tmp_path / "run", "--server", url, "--ray", HEAD]
        done = run_cli("rollout", project, *options, timeout=90)
    assert done.returncode == 2
    assert f"the Ray node {FAR} does not find {SMOL} at {url}" in done.stderr
