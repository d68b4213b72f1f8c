"""Run by test_ray.py, inside its network namespace."""

import contextlib
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from fakes import (
    ROOT,
    SMOL,
    assert_whole,
    call,
    command,
    http_server,
    json_lines,
    run_cli,
    vllm_like,
    wait_until,
)
from heavy_project import REWARDS, prepare, sources
from services import free_port


@contextlib.contextmanager
def ray_cluster(nodes=2, **head):
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100_000_000}
    cluster = Cluster(
        initialize_head=True, head_node_args=node | head | {"include_dashboard": False}
    )
    try:
        cluster.others = [cluster.add_node(**node) for _ in range(nodes - 1)]
        yield cluster
    finally:
        cluster.shutdown()


@pytest.fixture
def cluster():
    with ray_cluster() as cluster:
        yield cluster


@pytest.fixture
def job(project, smol, tmp_path):
    """The arguments of a rollout on a scripted server, all but the cluster's address."""
    prepare(project, groups=4, steps=1)
    with http_server(vllm_like(smol)) as url:
        yield ["rollout", project, "--out", tmp_path / "run", "--server", url, "--ray"]


def test_run_finishes_whole_while_a_node_is_killed(cluster, project, smol, tmp_path):
    prepare(project, groups=120, steps=500_000)
    file = tmp_path / "run" / "trajectories.jsonl"
    with http_server(vllm_like(smol)) as url:
        arguments = ["--server", url, "--ray", cluster.address, "--set", "rollout.concurrency=16"]
        with subprocess.Popen(command("rollout", project, "--out", file.parent, *arguments)) as job:
            try:
                wait_until(lambda: len(sources(file)) == 2 or job.poll() is not None)
                cluster.remove_node(cluster.others[0], allow_graceful=False)
                written = len(file.read_bytes().splitlines())
                assert job.wait(300) == 0
            finally:
                job.kill()
    assert written < 400
    assert_whole(file, groups=120, group_size=4)
    assert not any(path.startswith(str(project)) for _, path in sources(file))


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


def test_lost_wikipedia_host_comes_back(cluster, project, smol, tmp_path):
    prepare(project, groups=2, steps=1)
    numbers, killed = itertools.count(), []

    def reply(body):
        searched = "<|im_start|>tool" in smol.decode(body["prompt"])
        return "Done." if searched else call("internet_search", query=str(next(numbers)))

    def wiki(*_):
        for process in () if killed else psutil.Process().children(recursive=True):
            if " ".join(process.cmdline()).startswith("ray::Host"):
                killed.append(process.kill())
        return 200, {"query": {"search": []}}

    with http_server(vllm_like(smol, reply)) as url, http_server(wiki) as api:
        source = f"tools.wikipedia={{api: '{api}', contact: me@example.org}}"
        options = ["--server", url, "--ray", cluster.address, "--set", source]
        done = run_cli("rollout", project, "--out", tmp_path / "run", *options)
    assert (done.returncode, len(killed)) == (0, 1), done.stderr
    assert_whole(tmp_path / "run/trajectories.jsonl", groups=2, group_size=4)


STATE = """
import pathlib, uuid
from tool_env import tool

class Desk:
    def __init__(self):
        self.mark = pathlib.Path("marks", uuid.uuid4().hex)
        self.mark.touch()

    @tool
    def wait(self) -> str:
        "Do nothing."

    def close(self):
        self.mark.unlink()
"""


def test_sigterm_closes_each_state_and_leaves_no_copy_of_the_project(
    cluster, project, smol, tmp_path
):
    """The state's path is relative, so this also needs the workers in the command's folder."""
    prepare(project, groups=8, steps=1)
    (project / "env.py").write_text(STATE)
    (marks := tmp_path / "marks").mkdir()
    copies = set(Path(tempfile.gettempdir()).glob("tool-env-*"))
    with http_server(vllm_like(smol, lambda _: time.sleep(20) or "Late.")) as url:
        options = ["--server", url, "--ray", cluster.address, "--set", "rollout.concurrency=6"]
        words = command("rollout", project, "--out", "run", *options)
        with subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
            wait_until(lambda: len(list(marks.iterdir())) == 6 or job.poll() is not None)
            job.send_signal(signal.SIGTERM)
            said = job.communicate(timeout=60)[1]
    assert job.returncode == 143, said
    assert "Error" not in said
    assert list(marks.iterdir()) == []
    assert set(Path(tempfile.gettempdir()).glob("tool-env-*")) == copies


HUNGRY = """
import os, pathlib, time

if "RAY_RAYLET_PID" in os.environ and not (fed := pathlib.Path({mark!r})).exists():
    fed.touch()
    meal = b"x" * {size}
    time.sleep(60)
"""


def test_worker_that_rays_memory_monitor_kills_is_replaced(job, project, tmp_path):
    """Ray reports this as an OutOfMemoryError, which is no kind of RayActorError."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    (project / "env.py").write_text(HUNGRY.format(mark=str(tmp_path / "fed"), size=4 * 10**9))
    share = (get_used_memory() + 3 * 10**9) / get_system_memory()
    with ray_cluster(nodes=1, _system_config={"memory_usage_threshold": share}) as cluster:
        done = run_cli(*job, cluster.address, timeout=55)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "fed").exists()
    assert_whole(tmp_path / "run/trajectories.jsonl", groups=4, group_size=4)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("tool_env.py", "raise ImportError('not on this node')", "not on this node"),
        ("tool_env-0.1.dist-info/METADATA", "Name: tool-env\nVersion: 0.1", "has tool-env 0.1"),
    ],
)
def test_node_without_this_release_stops_the_job(job, tmp_path, name, text, cause):
    (file := tmp_path / "node" / name).parent.mkdir(parents=True)
    file.write_text(text)
    with pytest.MonkeyPatch.context() as node:
        node.setenv("PYTHONPATH", str(tmp_path / "node"))
        with ray_cluster(nodes=1) as cluster:
            node.undo()
            done = run_cli(*job, cluster.address, timeout=90, cwd=tmp_path)
    assert done.returncode in (1, 2)
    assert cause in done.stderr
    assert "tool_env/cli" not in done.stderr  # no traceback of ours


def run_patched(patch, *arguments):
    code = f"{patch}; from tool_env.cli import main; main()"
    words = [sys.executable, "-Pc", code, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False, timeout=90)


def test_group_that_kills_every_worker_stops_the_job(job, cluster, project):
    (project / "rewards.py").write_text(REWARDS.replace("    sum(", "    os._exit(1)\n    sum("))
    done = run_cli(*job, cluster.address, "--limit", 1, timeout=120)
    assert done.returncode == 1
    assert "Stopped: 4 workers were lost as they ran group 0" in done.stderr


def test_node_without_the_working_folder_runs_in_its_copy(job, cluster, project, tmp_path):
    (project / "rewards.py").write_text(re.sub(r"Path\(__file__\).with_name", "Path", REWARDS))
    patch = "import pathlib; pathlib.Path.cwd = lambda: pathlib.Path('/only/on/the/head')"
    done = run_patched(patch, *job, cluster.address)
    assert done.returncode == 0, done.stderr
    assert_whole(tmp_path / "run/trajectories.jsonl", groups=4, group_size=4)


def test_reward_reads_a_linked_folder(job, cluster, project, tmp_path):
    (tables := tmp_path / "tables").mkdir()
    (project / "steps.txt").rename(tables / "steps.txt")
    (project / "tables").symlink_to(tables)
    (project / "rewards.py").write_text(REWARDS.replace('with_name("', 'parent.joinpath("tables/'))
    done = run_cli(*job, cluster.address)
    assert done.returncode == 0, done.stderr
    assert_whole(tmp_path / "run/trajectories.jsonl", groups=4, group_size=4)


def test_other_version_of_ray_is_named(job, cluster):
    done = run_patched("import ray; ray.__version__ = '2.1.0'", *job, cluster.address)
    assert done.returncode == 2
    assert "Ray: 2.1.0" in done.stderr


def test_wrong_address_is_refused(job):
    done = run_cli(*job, f"127.0.0.1:{free_port()}", timeout=120)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: cannot join a Ray cluster at 127.0.0.1:")


def test_wrong_token_is_named(job, cluster):
    done = run_cli(*job, cluster.address, env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64}, timeout=90)
    assert done.returncode == 2
    assert "token is missing or incorrect" in done.stderr.partition("error: cannot join")[2]


def test_uv_run_sends_no_hidden_file_to_the_nodes(job, cluster, tmp_path):
    (tmp_path / ".env").write_text("KEY=secret")
    uv = [Path(sys.executable).with_name("uv"), "run", "--no-project", "--python", sys.executable]
    subprocess.run([*uv, *command(*job, cluster.address)], cwd=tmp_path, check=True)
    assert list(Path(cluster.head_node.get_session_dir_path()).rglob(".env")) == []


def test_job_stops_if_no_cpu_comes_free(job):
    import ray

    with ray_cluster(nodes=1) as cluster, ray.init(cluster.address):
        ray.get(ray.util.placement_group([{"CPU": 1}]).ready())
        patch = "from tool_env.rollouts import cluster; cluster.WAIT_SECONDS = 2"
        done = run_patched(patch, *job, cluster.address)
    assert done.returncode == 1
    assert "no room for a worker for 2 s\nTo resume:" in done.stderr


def test_docs_command_runs_from_the_wheel_on_real_vllm(vllm, tmp_path):
    programs = Path(os.environ["WHEEL_WITH_RAY"])
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}}
    (line,) = re.findall(r"^tool-env .* --ray .*", (ROOT / "docs/jobs.md").read_text(), re.M)
    line = line.replace("http://gpu1:8000", vllm).replace("head:", "127.0.0.1:")
    head = "ray start --head --block --num-cpus 2 --include-dashboard false"
    script = f"""
        until ray status > /dev/null 2>&1; do sleep 1; done
        tool-env init my-agent
        {line} --workers 2 --limit 2 --model {SMOL} --set rollout.max_tokens=48
        tool-env verify runs/big --episodes 0
    """
    with subprocess.Popen(head.split(), **options) as node:
        try:
            done = subprocess.run(
                ["bash", "-ec", script], stdout=-1, text=True, check=False, **options
            )
        finally:
            node.terminate()
    assert "16 in 2 groups, 0 unscored" in done.stdout
    assert "The run is sound." in done.stdout
