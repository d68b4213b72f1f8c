import contextlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import pytest

from fakes import (
    ROOT,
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
from tool_env import InputError
from tool_env.rollouts import load_run

FLAKY = """
import os, random
from tool_env import reward

@reward
def luck(args, messages):
    assert not os.environ.get("BROKEN") or random.random() < 0.5
    return random.random()
"""


@pytest.fixture
def rollout(project, smol, tmp_path):
    """Runs the command, each time against a server at a new address."""
    (project / "rewards.py").write_text(FLAKY)

    def run(*arguments, **options):
        with http_server(vllm_like(smol, seen=run.seen)) as url:
            return run_cli(
                "rollout",
                project,
                "--out",
                tmp_path / "run",
                "--server",
                url,
                *arguments,
                **options,
            )

    run.seen, run.file = [], tmp_path / "run" / "trajectories.jsonl"
    return run


def test_larger_limit_extends_a_run_and_only_unscored_episodes_are_redone(rollout):
    assert (
        rollout(
            "--limit", 2, "--set", "data.group_size=16", env=os.environ | {"BROKEN": "1"}
        ).returncode
        == 1
    )
    scored = {
        (one["group"], one["sample"]): one["reward"]
        for one in json_lines(rollout.file)
        if one["error"] is None
    }
    rollout.seen.clear()
    for _ in range(2):
        assert (
            "48 in 3 groups, 0 unscored"
            in rollout("--set", "data.group_size=16", "--set", "rollout.concurrency=3").stdout
        )
    assert len(rollout.seen) == 48 - len(scored)
    lines = assert_whole(rollout.file, groups=3, group_size=16)
    assert {(one["group"], one["sample"]): one["reward"] for one in lines}.items() >= scored.items()


@pytest.mark.parametrize(
    "tear",
    [
        lambda data: data[:-9],
        lambda data: data[: data.rindex(b"\n", 0, -1) + 1],
        lambda data: data[:-99] + b"\0" * 90 + b"\n",
    ],
)
def test_r4_torn_group_is_dropped_and_redone(rollout, tear):
    rollout()
    rollout.file.write_bytes(tear(rollout.file.read_bytes()))
    assert len(list(load_run(rollout.file.parent))) == 8
    assert rollout().returncode == 0
    assert len(rollout.seen) == 16
    assert_whole(rollout.file, groups=3, group_size=4)


def test_r4_full_disk_stops_the_job_and_loses_nothing(rollout):
    done = rollout(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7000, 7000)))
    assert (
        done.returncode,
        "To resume: tool-env rollout" in done.stderr,
        "Traceback" in done.stderr,
    ) == (1, True, False)
    assert rollout().returncode == 0
    assert_whole(rollout.file, groups=3, group_size=4)


def test_damage_in_the_middle_is_reported_and_not_cut_off(rollout):
    rollout()
    damaged = rollout.file.read_bytes().replace(b'"sample":1', b"oops", 1)
    rollout.file.write_bytes(damaged)
    assert "trajectories.jsonl:2: " in rollout().stderr
    assert rollout.file.read_bytes() == damaged


def test_r5_change_that_would_mix_unlike_data_is_refused_by_name(rollout, project, smol):
    rollout("--limit", 1)
    (project / "rewards.py").write_text(f"# A comment changes nothing.\n{FLAKY}")
    assert rollout("--limit", 1, "--set", "project_name=other").returncode == 0
    before = rollout.file.read_bytes()
    assert (
        "rollout.temperature was 1.0, and is now 0.5"
        in rollout("--set", "rollout.temperature=0.5").stderr
    )
    assert "since rewards was None" in rollout("--set", "rewards={luck: 2}").stderr
    answer = vllm_like(smol)
    other = {
        "data": [
            {"id": "mine", "root": smol.name_or_path.replace("135M", "360M"), "max_model_len": 4096}
        ]
    }
    with http_server(
        lambda handler, body: (
            (200, other) if handler.path == "/v1/models" else answer(handler, body)
        )
    ) as url:
        assert (
            "the model was"
            in run_cli("rollout", project, "--out", rollout.file.parent, "--server", url).stderr
        )
    (project / "rewards.py").write_text(FLAKY.replace("return ", "return 2 * "))
    write_lines(project / "train.jsonl", [{"question": "Q", "answer": "A"}])
    done = rollout()
    assert (done.returncode, "the task file changed; rewards.py changed" in done.stderr) == (
        2,
        True,
    )
    assert rollout.file.read_bytes() == before


LOGGING_STATE = """
import pathlib
from tool_env import tool

class Desk:
    def __init__(self, task):
        self.mark = pathlib.Path(__file__).with_name(f"open-{id(self)}")
        self.mark.touch()

    @tool
    def look(self): ...

    def close(self):
        self.mark.unlink()
"""


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_r6_second_job_is_refused_and_a_signal_stops_the_first_cleanly(
    project, smol, tmp_path, stop, status
):
    (project / "env.py").write_text(LOGGING_STATE)
    release, seen = threading.Event(), []
    with http_server(vllm_like(smol, lambda _: str(release.wait()), seen=seen)) as url:
        arguments = ["rollout", project, "--out", tmp_path / "run", "--server", url]
        with subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True) as job:
            wait_until(lambda: len(seen) == 12)
            second, open_objects = run_cli(*arguments), len(list(project.glob("open-*")))
            job.send_signal(stop)
            _, message = job.communicate(timeout=20)
        release.set()
    assert "another job is writing" in second.stderr
    assert (job.returncode, open_objects, list(project.glob("open-*"))) == (status, 12, [])
    assert message.endswith(f"Stopped. To resume: tool-env {' '.join(map(str, arguments))}\n")


HANGING = """
import random, time
from tool_env import tool

@tool
def fetch():
    time.sleep(999 if random.random() < 0.03 else 0)
"""


def test_job_survives_being_killed_again_and_again(project, smol, tmp_path):
    """TOOL_ENV_KILLS=50 runs the long version."""
    kills, rng, out = int(os.environ.get("TOOL_ENV_KILLS", "4")), random.Random(0), tmp_path / "run"
    (project / "rewards.py").write_text(FLAKY.replace("0.5", "0.98"))
    (project / "env.py").write_text(HANGING)
    write_lines(
        project / "train.jsonl", [{"question": f"Q{n}", "answer": "A"} for n in range(25 * kills)]
    )
    faults = [
        lambda _: (500, "oops"),
        lambda _: None,
        lambda _: (200, "<html>"),
        lambda one: {**one, "finish_reason": "abort"},
        lambda _: time.sleep(3),
    ]
    seen, file = [], out / "trajectories.jsonl"

    def reply(body):
        return "Done." if "<|im_start|>tool" in smol.decode(body["prompt"]) else call("fetch")

    answer = vllm_like(
        smol,
        reply,
        change=lambda one: rng.choice(faults)(one) if rng.random() < 0.1 else one,
        seen=seen,
    )
    with http_server(answer) as url:
        arguments = [
            "rollout",
            project,
            "--out",
            out,
            "--server",
            url,
            "--set",
            "rollout={tool_timeout: 0.2, request_timeout: 0.5, concurrency: 24}",
        ]
        kept = {}
        for kill in range(kills):
            target, limit = len(seen) + rng.randrange(1, 250), 25 * (kill + 1)
            with subprocess.Popen(
                command(*arguments, "--limit", limit),
                env=os.environ | {"BROKEN": "1"},
                stderr=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            ) as job:
                wait_until(lambda: len(seen) >= target or job.poll() is not None)  # noqa: B023
                time.sleep(rng.random() / 20)
                job.kill()
            with contextlib.suppress(InputError):
                kept |= {
                    (one.group, one.sample): one.reward
                    for one in load_run(out)
                    if one.reward is not None
                }
        assert run_cli(*arguments).returncode == 0
    lines = assert_whole(file, groups=25 * kills, group_size=4)
    assert (
        {(one["group"], one["sample"]): one["reward"] for one in lines}.items()
        >= kept.items()
        > set()
    )


def test_stored_run_of_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    stored = ROOT / "tests" / "data" / "run-format-1"
    assert [[one.sample for one in group] for group in load_run(stored).groups()] == [
        [0, 1],
        [0, 1],
    ]
    for one, line in zip(load_run(stored), json_lines(stored / "trajectories.jsonl"), strict=True):
        assert (one.completion_ids, one.logprobs, one.reward, one.messages) == tuple(
            map(line.get, ("completion_ids", "logprobs", "reward", "messages"))
        )
    shutil.copytree(stored, tmp_path / "run")
    (tmp_path / "run" / "run.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format 2, from a newer tool-env"):
        load_run(tmp_path / "run")
