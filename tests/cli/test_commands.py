import dataclasses
import itertools
import json
import shutil
import subprocess
import sys

import datasets
import pytest

from fakes import ROOT, SMOL, call, http_server, json_lines, run_cli, vllm_like, write_lines
from tool_env.rollouts import load_run


def rounded(rows):
    """`datasets` keeps ten decimal places."""
    return json.loads(json.dumps(rows), parse_float=lambda text: round(float(text), 8))


def test_init_index_and_check(tmp_path):
    folder = tmp_path / "my agent"
    assert run_cli("init", folder).returncode == 0
    assert "already exists" in run_cli("init", folder).stderr
    assert (
        "20 pages"
        in run_cli("index", folder / "encyclopedia.jsonl", "--out", folder / "wiki").stdout
    )
    checked = run_cli("check", folder, "--set", "tools.wikipedia.index=wiki")
    assert checked.returncode == 0
    assert "Who designed Greywater Bridge?" in checked.stdout
    assert "internet_search(query)" in checked.stdout


@pytest.mark.parametrize(
    "command", [["check"], ["rollout", "--out", "run", "--model", "never/loaded"]]
)
def test_mistake_gives_one_line_and_status_2(project, command):
    (project / "rewards.py").write_text("\n1 / 0")
    done = run_cli(*command, project, cwd=project)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"error: {project}/rewards.py:2: ZeroDivisionError: division by zero\n"
    assert not (project / "run").exists()


def test_rollout_writes_a_run_that_every_reader_agrees_on(project, smol, tmp_path):
    (project / "env.py").write_text("from tool_env import tool\n@tool\ndef three(): return 3")
    (project / "rewards.py").write_text(
        "from tool_env import reward\nfrom tool_env.rewards import accuracy\n@reward\n"
        "def right(args, messages):\n"
        "    assert args.metadata['expected_answer'] != '5', 'not this one'\n"
        "    return accuracy(args, messages)"
    )
    answers, out = itertools.cycle(["3", "4", "x"]), tmp_path / "run"

    def reply(body):
        called = "<|im_start|>tool" in smol.decode(body["prompt"])
        return f"Final Answer: {next(answers)}" if called else call("three")

    with http_server(vllm_like(smol, reply)) as url:
        arguments = [
            "rollout",
            project,
            "--out",
            out,
            "--server",
            url,
            "--set",
            "rollout.concurrency=1",
        ]
        done = run_cli(*arguments)
    assert done.returncode == 1
    assert "12 in 3 groups, 4 unscored" in done.stdout
    assert "4 unscored: RewardError" in done.stderr

    lines = json_lines(out / "trajectories.jsonl")
    assert [(line["group"], line["sample"]) for line in lines] == list(
        itertools.product(range(3), range(4))
    )
    assert [line["reward"] for line in lines] == [1, 0, 0, 1, 1, 0, 0, 1, *[None] * 4]
    assert [dataclasses.asdict(one) for one in load_run(out)] == lines
    rows = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")["train"].to_list()
    assert rounded(rows) == rounded(lines)
    record = json.loads((out / "run.json").read_text())
    assert (record["format_version"], record["config"]["rollout"]["concurrency"]) == (1, 1)


def test_check_lists_the_tasks_that_no_reply_could_win(project):
    function = {
        "name": "f",
        "parameters": {"properties": {"a": {"type": "integer"}}, "required": ["b"]},
    }
    broken = {
        "question": [[{"role": "user", "content": "Go."}]],
        "function": [function],
        "ground_truth": [{"f": {"a": [1]}}],
    }
    write_lines(project / "train.jsonl", [{"question": "Q", "answer": "a\nb"}, broken])
    lines = run_cli("check", project).stdout.splitlines()
    assert lines[-2].split() == ["unwinnable", "1", "tasks"]
    assert lines[-1].endswith(
        "train.jsonl:2: task 1: tool_calls refuses the task's own answer: argument `b` is missing"
    )


@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*/config.yml")), ids=lambda path: path.parent.name
)
def test_example_passes_its_check(example, tmp_path):
    folder = shutil.copytree(example.parent, tmp_path / "example")
    for script in folder.glob("write_tasks.py"):
        subprocess.run([sys.executable, script], check=True)
    done = run_cli("check", folder)
    assert done.returncode == 0, done.stderr
    assert "unwinnable  0 tasks" in done.stdout


def test_held_out_groups_are_numbered_by_their_place_in_the_file(project, smol, tmp_path):
    with http_server(vllm_like(smol)) as url:
        for split in ("train", "eval"):
            run_cli(
                "rollout",
                project,
                "--out",
                tmp_path / split,
                "--server",
                url,
                "--split",
                split,
                "--set",
                "data.val_split=0.3",
            )
    train, held = (
        {one.group: one.metadata["expected_answer"] for one in load_run(tmp_path / split)}
        for split in ("train", "eval")
    )
    assert (len(train), train | held) == (2, {0: "3", 1: "4", 2: "5"})


def test_shop_runs_in_groups_of_16_and_no_episode_sees_anothers_orders(smol, tmp_path):
    firsts = itertools.cycle(
        [call("cancel_order", order_id="A17"), call("cancel_order", order_id="C08")]
    )

    def reply(body):
        turn = smol.decode(body["prompt"]).count("<|im_start|>assistant")
        return call("get_order", order_id="A17") + next(firsts) if turn == 1 else "Done."

    with http_server(vllm_like(smol, reply)) as url:
        done = run_cli(
            "rollout", ROOT / "examples/shop", "--out", tmp_path, "--server", url, "--model", SMOL
        )
    assert "64 in 4 groups, 0 unscored" in done.stdout
    for one in load_run(tmp_path):
        assert json.loads(one.messages[3]["content"])["status"] == "pending"
        assert one.reward == (one.task_id == "cancel" and "C08" not in one.messages[2]["content"])
        assert sum(message["role"] == "user" for message in one.messages) == 1 + len(
            one.metadata["lines"]
        )
