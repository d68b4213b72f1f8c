"""The commands that read a run: play, report, rescore, verify and export."""

import copy
import dataclasses
import itertools
import json
import math
import shutil

import datasets
import numpy
import pandas
import pexpect
import pyarrow.parquet
import pytest
import transformers

from fakes import (
    ROOT,
    SMOL,
    call,
    chat_reply,
    command,
    http_server,
    json_lines,
    run_cli,
    vllm_like,
    write_lines,
)
from tool_env import InputError
from tool_env.cli.keyboard import expanded
from tool_env.rollouts import load_run, to_arrays
from tool_env.rollouts.report import interval, pass_at

SHOP = ROOT / "examples" / "shop"
TOOLS = "from tool_env import tool\n@tool\ndef add(a: int, b: int): return a + b\n@tool\ndef echo(text: str): return text"


@pytest.fixture(scope="module")
def made(tmp_path_factory, smol):
    """A project, and a run of it in which the three groups have 2, 1 and 0 right answers of 4."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "config.yml").write_text("rollout: {concurrency: 1}")
    (folder / "env.py").write_text(TOOLS)
    write_lines(
        folder / "train.jsonl", [{"question": f"Q{n}", "answer": str(n)} for n in (3, 4, 5)]
    )
    answers, calls = (
        itertools.cycle("3349"),
        itertools.cycle([call("add", a=1), call("add", a=1, b=2)]),
    )

    def reply(body):
        return (
            f"Final Answer: {next(answers)}"
            if "<|im_start|>tool" in smol.decode(body["prompt"])
            else next(calls)
        )

    with http_server(vllm_like(smol, reply)) as url:
        assert run_cli("rollout", folder, "--out", folder / "run", "--server", url).returncode == 0
    return folder, folder / "run"


def test_piped_play_is_one_reply_a_line(made):
    done = run_cli("play", made[0], "--task", 1, input="/add 2 b=2\nFinal Answer: 5\n")
    assert "[user]\n  Q4\n" in done.stdout
    assert done.stdout.endswith(
        "[tool add]\n  4\n[assistant]\n  Final Answer: 5\n[answered] reward 0\n  accuracy: 0 (the number differs: 5, expected 4)\n"
    )


def test_play_at_a_terminal_has_history_several_lines_and_forgives_a_slip(made):
    program, *arguments = command("play", made[0])
    with pexpect.spawn(
        program, arguments, encoding="utf-8", timeout=30, dimensions=(40, 200)
    ) as terminal:
        for keys, shown in [
            ("/ad 1\r", "Did you mean 'add'"),
            ("/add 20 22\r", "  42"),
            ("\x1b[A\x7f3\r", "  43"),
            ("So.\x1b\rFinal Answer: 3\r", "reward 1"),
        ]:
            terminal.expect(">")
            terminal.send(keys)
            terminal.expect_exact(shown)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("/echo it's a=b 007", call("echo", text="it's a=b 007")),
        ("/echo text='a b'", call("echo", text="a b")),
        (
            "First.\n/add b=1 2\n/usr/bin is a path",
            f"First.\n{call('add', a=2, b=1)}\n/usr/bin is a path",
        ),
    ],
)
def test_short_way_to_write_a_call(made, text, written):
    assert expanded(text, next(iter(load_run(made[1]))).tools) == written


def test_model_plays_on_from_a_stored_turn(made, smol):
    seen = []
    with http_server(vllm_like(smol, "Final Answer: 4", seen=seen)) as url:
        done = run_cli("play", made[0], "--from", f"{made[1]}:1:1", "--turn", 1, "--server", url)
    assert done.stdout.count("[tool add]\n  3\n") == 1
    assert "[answered] reward 1" in done.stdout
    assert smol.decode(seen[0]["prompt"]).endswith(
        "<|im_start|>tool\n3<|im_end|>\n<|im_start|>assistant\n"
    )


def test_stored_state_is_rebuilt_for_play_and_refused_by_name_for_rescore(smol, tmp_path):
    reply = lambda body: (
        "Done."
        if "<|im_start|>tool" in smol.decode(body["prompt"])
        else call("cancel_order", order_id="A17")
    )
    with http_server(vllm_like(smol, reply)) as url:
        run_cli(
            "rollout",
            SHOP,
            "--out",
            tmp_path / "run",
            "--server",
            url,
            "--model",
            SMOL,
            "--limit",
            1,
        )
    for turn, reward in ((0, 0), (1, 1)):
        assert (
            f"reward {reward}"
            in run_cli(
                "play", SHOP, "--from", f"{tmp_path}/run:0:5", "--turn", turn, input="Bye.\n"
            ).stdout
        )
    done = run_cli("rescore", tmp_path / "run", "--project", SHOP, "--out", tmp_path / "new")
    assert (done.returncode, "reward 'outcome' reads `args.state`" in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_report(made):
    figures = json.loads(run_cli("report", made[1], "--json").stdout)
    assert (
        figures.items()
        >= {
            "episodes": 12,
            "unscored": 0,
            "mean_reward": 0.25,
            "tool_calls": 12,
            "tool_errors": 6,
            "mean_turns": 2,
        }.items()
    )
    assert figures["interval"] == pytest.approx(
        [0.25 - 4.303 * 0.25 / 3**0.5, 0.25 + 4.303 * 0.25 / 3**0.5]
    )
    assert figures["pass_at"] == pytest.approx({"1": 0.25, "2": (5 / 6 + 1 / 2) / 3, "4": 2 / 3})
    assert figures["no_signal_share"] == pytest.approx(1 / 3)
    assert figures["max_tokens"] == max(
        len(one.prompt_ids + one.completion_ids) for one in load_run(made[1])
    )
    assert "pass@4 66.7%" in run_cli("report", made[1]).stdout


def test_interval_covers_the_true_mean_although_a_tasks_episodes_agree():
    rng = numpy.random.default_rng(0)
    intervals = [
        interval([list(rng.normal(rng.normal(), 0.1, rng.integers(6, 9))) for _ in range(20)])
        for _ in range(1000)
    ]
    assert 930 < sum(low < 0 < high for low, high in intervals) < 970
    assert (interval([[1.0]]), pass_at([], 1)) == (None, {})


def test_rescore_then_compare(made, tmp_path):
    project, new = shutil.copytree(made[0], tmp_path / "project"), tmp_path / "new"
    write_lines(
        project / "train.jsonl",
        [
            {"question": f"Q{n}", "answer": answer}
            for n, answer in zip((3, 4, 5), "349", strict=True)
        ],
    )
    done = run_cli("rescore", made[1], "--project", project, "--out", new)
    assert done.stdout.startswith("2:3  0.000 → 1.000  it matches '9'\n1 of 12 rewards changed")
    assert [one.advantage for one in load_run(new)][8:] == pytest.approx(
        [-0.5, -0.5, -0.5, 1.5], abs=1e-4
    )
    assert [one.tokens() for one in load_run(new)] == [one.tokens() for one in load_run(made[1])]
    assert list(load_run(new))[-1].metadata == {"expected_answer": "9"}
    gain = json.loads(run_cli("report", made[1], new, "--json").stdout)["comparison"]
    assert (gain["tasks"], gain["difference"], gain["better"], gain["worse"]) == (
        3,
        pytest.approx(1 / 12),
        1,
        0,
    )
    write_lines(project / "train.jsonl", [{"question": "Other", "answer": "3"}] * 3)
    assert (
        "is not the run's"
        in run_cli("rescore", made[1], "--project", project, "--out", tmp_path / "again").stderr
    )


def test_rescore_scores_what_a_broken_reward_left_unscored(made, tmp_path):
    project = shutil.copytree(made[0], tmp_path / "project")
    (project / "rewards.py").write_text(
        "from tool_env import reward\n@reward\ndef bad(args, messages): 1 / 0"
    )
    assert (
        run_cli("rescore", made[1], "--project", project, "--out", tmp_path / "broken").returncode
        == 1
    )
    assert (
        run_cli(
            "rescore", tmp_path / "broken", "--project", made[0], "--out", tmp_path / "mended"
        ).returncode
        == 0
    )
    outcomes = [
        [(one.reward, one.advantage, one.stop_reason) for one in load_run(run)]
        for run in (made[1], tmp_path / "mended")
    ]
    assert outcomes[0] == outcomes[1]


def bump(key, place):
    return lambda line: line[key].__setitem__(place, line[key][place] + 1)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda line: None, "The run is sound"),
        (bump("prompt_ids", 9), "0:1  its prompt ids"),
        (bump("completion_ids", 2), "0:1  the ids of reply 1"),
        (
            lambda line: bump("completion_ids", line["turns"][1]["start"] - 3)(line),
            "0:1  the ids before reply 2",
        ),
        (lambda line: line["loss_mask"].append(line["loss_mask"].pop(0)), "0:1  its loss mask"),
        (lambda line: line["logprobs"].append(line["logprobs"].pop(0)), "0:1  a log-probability"),
        (lambda line: line["logprobs"].pop(), "differ in length"),
        (lambda line: line.update(advantage=0.1), "0:1  its advantage"),
    ],
)
def test_verify_finds_damage(made, tmp_path, damage, message):
    run = shutil.copytree(made[1], tmp_path / "run")
    lines = json_lines(run / "trajectories.jsonl")
    damage(lines[1])
    write_lines(run / "trajectories.jsonl", lines)
    done = run_cli("verify", run, "--episodes", 0)
    assert message in done.stdout
    assert done.returncode == ("sound" not in message)


def test_verify_does_not_pass_a_model_that_gives_nan(made, smol, tmp_path):
    config = transformers.LlamaConfig(vocab_size=len(smol), hidden_size=64, num_hidden_layers=0)
    model = transformers.LlamaForCausalLM(config)
    model.lm_head.weight.data.fill_(math.nan)
    model.save_pretrained(tmp_path)
    smol.save_pretrained(tmp_path)
    done = run_cli("verify", made[1], "--model", tmp_path, "--episodes", 1)
    assert (done.returncode, "off by inf" in done.stdout) == (1, True)


def test_exports(made, tmp_path):
    for form in ("parquet", "sft"):
        assert (
            run_cli("export", made[1], "--format", form, "--out", tmp_path / form).returncode == 0
        )
    rows = pyarrow.parquet.read_table(tmp_path / "parquet").to_pylist()
    text = ("messages", "tools", "rewards", "reasons", "metadata")
    assert [row | {key: json.loads(row[key]) for key in text} for row in rows] == json_lines(
        made[1] / "trajectories.jsonl"
    )
    best = json_lines(tmp_path / "sft")
    assert [(row["messages"][-1]["content"], len(json.loads(row["tools"]))) for row in best] == [
        ("Final Answer: 3", 2),
        ("Final Answer: 4", 2),
    ]
    assert best[0]["messages"][3]["content"] == "3"
    assert (
        "already exists"
        in run_cli("export", made[1], "--format", "sft", "--out", tmp_path / "sft").stderr
    )


def test_arrays_line_up_and_leave_out_the_unscored(made):
    short, long, *_ = sorted(
        next(load_run(made[1]).groups())[:2], key=lambda one: len(one.completion_ids)
    )
    arrays = to_arrays(
        [short, long, dataclasses.replace(long, reward=None, advantage=None)], pad_id=7
    )
    size = len(short.prompt_ids + short.completion_ids)
    assert arrays["input_ids"][0].tolist() == short.prompt_ids + short.completion_ids + [7] * (
        arrays["input_ids"].shape[1] - size
    )
    assert arrays["attention_mask"].sum(1).tolist()[0] == size
    assert arrays["loss_mask"][0, :size].tolist() == [0] * len(short.prompt_ids) + short.loss_mask
    assert ((arrays["logprobs"] < 0) == arrays["loss_mask"])[:2].all()
    assert (
        arrays["loss_mask"][2].sum(),
        arrays["advantages"][2],
        math.isnan(arrays["rewards"][2]),
    ) == (0, 0, True)


def test_what_needs_tokens_refuses_a_chat_run(made, tmp_path):
    with http_server(lambda *_: chat_reply("Final Answer: 3")) as url:
        run_cli("rollout", made[0], "--out", tmp_path, "--chat", url, "--model", "hosted")
    assert "no tokens" in run_cli("verify", tmp_path).stderr
    with pytest.raises(InputError, match="no tokens"):
        to_arrays(load_run(tmp_path))
    assert run_cli("report", made[1], tmp_path).returncode == 0


def test_datasets_and_pandas_read_what_first_appears_after_10_mb(made, tmp_path):
    run = shutil.copytree(made[1], tmp_path / "run")
    group = [one | {"advantage": 0.25} for one in json_lines(run / "trajectories.jsonl")[:4]]
    asked = {"role": "user", "content": "Long. " * 40_000}
    lines = [
        one | {"group": n, "messages": [asked, *one["messages"][2:]]}
        for n in range(50)
        for one in group
    ]
    calls = [{"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}]
    late = {
        "messages": [{"role": "assistant", "content": "", "tool_calls": calls}] * 2,
        "tools": [{"other": [1]}],
    }
    late |= {"rewards": {"new": 0.5}, "metadata": {"expected_answer": [1, {"a": None}]}}
    lines[-4:] = [one | late for one in lines[-4:]]
    lines[-1] |= {
        "reward": None,
        "advantage": None,
        "error": "EngineError: late",
        "stop_reason": "error",
    }
    write_lines(run / "trajectories.jsonl", lines)
    for form, name in (("parquet", "all.parquet"), ("sft", "sft.jsonl")):
        assert run_cli("export", run, "--format", form, "--out", tmp_path / name).returncode == 0

    def loaded(path, **options):
        return datasets.load_dataset(str(path), cache_dir=tmp_path / "cache", **options)[
            "train"
        ].to_list()

    assert (tmp_path / "sft.jsonl").stat().st_size > 11 << 20
    assert loaded(run) == lines
    assert loaded("json", data_files=str(tmp_path / "sft.jsonl")) == json_lines(
        tmp_path / "sft.jsonl"
    )
    assert (
        json.loads(loaded("parquet", data_files=str(tmp_path / "all.parquet"))[-1]["metadata"])
        == late["metadata"]
    )
    assert pandas.read_parquet(tmp_path / "all.parquet")["error"].iloc[-1] == "EngineError: late"
    for file in (run / "trajectories.jsonl", tmp_path / "sft.jsonl"):
        frame = pandas.read_json(file, lines=True, dtype=False, precise_float=True)
        assert (
            frame.astype(object).where(frame.notna(), None).to_dict("records")[-2]
            == json_lines(file)[-2]
        )


def test_trls_trainer_takes_a_step_on_the_sft_data(made, tmp_path, smol):
    import transformers
    import trl

    run_cli("export", made[1], "--format", "sft", "--out", tmp_path / "sft.jsonl")
    data = datasets.load_dataset(
        "json", data_files=str(tmp_path / "sft.jsonl"), cache_dir=tmp_path / "cache"
    )["train"]
    shape = transformers.LlamaConfig(
        vocab_size=len(smol),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    tokenizer = copy.deepcopy(smol)
    tokenizer.chat_template = "{{ tools[0].function.name if tools }}:" + smol.chat_template
    settings = trl.SFTConfig(
        tmp_path, max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no"
    )
    trainer = trl.SFTTrainer(
        transformers.LlamaForCausalLM(shape),
        settings,
        train_dataset=data,
        processing_class=tokenizer,
    )
    text = smol.decode(trainer.train_dataset[0]["input_ids"])
    assert text.startswith("add:")
    assert text.endswith(
        "<|im_start|>tool\n3<|im_end|>\n<|im_start|>assistant\nFinal Answer: 3<|im_end|>\n"
    )
    assert trainer.train().training_loss > 0


def test_play_shows_the_line_at_which_a_tool_or_a_reward_raised(project):
    (project / "env.py").write_text(
        "from tool_env import reward, tool\n@tool\ndef broken():\n    return 1 / 0\n"
        "@reward\ndef typo(args, messages):\n    return args.metadata['gaol']\n"
    )
    done = run_cli("play", project, input="/broken\nDone.\n")
    assert "env.py:4: return 1 / 0" in done.stderr
    assert "env.py:7: return args.metadata['gaol']" in done.stderr


def test_report_counts_the_reasons_without_the_values_in_them(project, smol, tmp_path):
    replies = itertools.cycle(["Final Answer: 8", "Final Answer: 9", "Final Answer: 10", "No."])
    with http_server(vllm_like(smol, lambda _: next(replies))) as url:
        run_cli("rollout", project, "--out", tmp_path / "run", "--server", url)
    assert json.loads(run_cli("report", tmp_path / "run", "--json").stdout)["reasons"] == {
        "accuracy: the number differs: …, expected …": 9,
        "accuracy: the last reply has no `Final Answer:`": 3,
    }
