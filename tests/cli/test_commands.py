import dataclasses
import itertools
import json

import datasets
import pytest

from fakes import call, http_server, json_lines, run_cli, vllm_like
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
        done, again = run_cli(*arguments), run_cli(*arguments)
    assert done.returncode == 1
    assert "12 in 3 groups, 4 unscored" in done.stdout
    assert "4 unscored: RewardError" in done.stderr
    assert (again.returncode, "already exists" in again.stderr) == (2, True)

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
