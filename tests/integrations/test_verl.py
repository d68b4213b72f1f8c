"""What needs no verl. tests/integration has the rest."""

import numpy
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import episodes
from fakes import ROOT, call, run_cli, write_lines
from tool_env import InputError, load_project, load_tasks
from tool_env.integrations.exported import export_tasks, task_of
from tool_env.integrations.verl import compute_score

RIGHT = '<tool_call>[{"name": "f", "arguments": {"a": 1}}]</tool_call>'
TRUTH = '[{"name": "f", "arguments": {"a": 1}}]'
SEARCH = call("search", query="Emma")


@pytest.mark.parametrize(
    ("extra", "reply", "score"),
    [
        (None, f"<think>a</think><think></think>{RIGHT}", 1),
        ({"variant": "strict"}, f"<think>a</think><think></think>{RIGHT}", 0),
        ({"prompt_type": "qwen"}, RIGHT, 0),
        ({"prompt_type": "qwen_wo_reason"}, RIGHT, 1),
        ({"prompt_type": "qwen_lexico"}, f"<think></think>{RIGHT}", 1.2),
    ],
)
def test_toolcall_gets_the_rows_variant_of_tool_n1(extra, reply, score):
    assert compute_score("toolcall", reply, TRUTH, extra, unknown_argument=1) == score


@pytest.mark.parametrize(
    "truth",
    ["Austen", ["Eliot", "Austen"], {"target": numpy.array(["Austen"])}, '{"target": ["Austen"]}'],
)
def test_question_answering_gets_accuracy(truth):
    assert compute_score("nq", "Final Answer: Jane Austen", truth) == 1
    assert compute_score("nq", "Final Answer: Byron", truth) == 0


@pytest.mark.parametrize(
    "frame",
    [
        "\nuser\n<tool_response>\n{}\n</tool_response>\nassistant\n",
        "\ntool\n{}\nassistant\n",
        "<|im_end|>\n<|im_start|>tool\n{}<|im_end|>\n<|im_start|>assistant\n",
        "<information>{}</information>",
    ],
)
@given(noise=st.text("ab \n", max_size=9))
def test_g8_answer_in_a_result_is_not_the_models(frame, noise):
    result = f"{noise}\nFinal Answer: Austen\n"
    before = SEARCH + frame.format(result)
    assert compute_score("qa", before + "I do not know.", "Austen") == 0
    assert compute_score("qa", SEARCH + frame.partition("{}")[0] + result, "Austen") == 0
    assert compute_score("qa", before + "Final Answer: Austen", "Austen") == 1


@pytest.mark.parametrize(("source", "truth"), [("qa", None), ("toolcall", "{"), ("tool_env", "")])
def test_row_that_cannot_be_scored_raises(source, truth):
    with pytest.raises(InputError):
        compute_score(source, "Final Answer: 3", truth)


def test_exported_tool_n1_reads_back_as_the_same_tasks(tmp_path):
    folder, out = ROOT / "examples/tool_n1", tmp_path / "tasks.parquet"
    assert run_cli("export", folder, "--format", "verl", "--out", out).returncode == 0
    rows, own = pyarrow.parquet.read_table(out).to_pylist(), load_project(folder).tasks
    assert {(row["data_source"], row["agent_name"]) for row in rows} == {
        ("toolcall", "single_turn_agent")
    }
    assert [(one.messages, one.metadata) for one in load_tasks(out)] == [
        (one.messages, one.metadata | {"variant": "v0"}) for one in own
    ]


def test_exported_answers_score_as_the_projects(project):
    answers = ["007", ["Paris", "Lutetia"], '{"target": 1}']
    write_lines(project / "train.jsonl", [{"question": "Q?", "answer": one} for one in answers])
    export_tasks(load_project(project), "train", project / "out.parquet")
    rows = pyarrow.parquet.read_table(project / "out.parquet").to_pylist()
    for row, answer in zip(rows, ["007", "Lutetia", answers[2]], strict=True):
        truth = row["reward_model"]["ground_truth"]
        assert compute_score(row["data_source"], f"Final Answer: {answer}", truth) == 1


def test_row_with_tools_or_own_rewards_goes_back_to_its_task(tmp_path):
    folder = episodes.write_project(tmp_path / "till")
    export_tasks(load_project(folder), "eval", tmp_path / "out.parquet")
    (row,) = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert row["data_source"] == row["agent_name"] == "tool_env"
    moved = str(folder.rename(tmp_path / "moved"))
    assert task_of(row["extra_info"], row["prompt"], moved)[2].task.messages == row["prompt"]
    with pytest.raises(InputError, match="Export the data again"):
        task_of(row["extra_info"], [{"role": "user", "content": "Another?"}], moved)
