import json

import datasets
import pyarrow
import pyarrow.parquet
import pytest

from fakes import call, shared, started, write_lines
from tool_env import InputError, load_tasks

ROWS = [{"question": "Who, or what?", "answer": "007"}, {"question": "Où?", "answer": "None"}]
N1 = {
    "raw_system": "Pick tools.",
    "tools": json.dumps([{"name": "f", "parameters": {}}]),
    "conversations": [
        {"from": "human", "value": "a"},
        {"from": "function_call", "value": {"name": "f"}},
        {"from": "observation", "value": "b"},
        {"from": "gpt", "value": "c"},
        {"from": "user", "value": "d"},
    ],
    "answer": [{"name": "f", "arguments": {"x": 1}}],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "\n".join(map(json.dumps, ROWS))),
        (
            "a.jsonl",
            "\ufeff\r\n"
            + "\r\n\r\n".join(map(json.dumps, ROWS)).replace('"question"', '"Question"'),
        ),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.csv", 'question,answer\n"Who, or what?",007\nOù?,None\n'),
        (
            "a.CSV",
            "\ufeffMy questions;\r\n\r\nAnswer ; Problem\r\n007;Who, or what?\r\n;\r\nNone;Où?",
        ),
        ("a.tsv", "question\tanswer\t\nWho, or what?\t007\t\nOù?\tNone\t\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_tasks(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert load_tasks(tmp_path / name) == load_tasks(ROWS)


def test_question_gets_a_system_prompt_and_keeps_its_other_fields():
    (task,) = load_tasks([{"id": 7, "problem": "Q", "golden_answers": ["a", 1], "topic": "t"}])
    assert "Final Answer:" in task.messages[0]["content"]
    assert (task.id, task.metadata) == ("7", {"topic": "t", "expected_answer": ["a", "1"]})
    assert load_tasks(ROWS, system_prompt="Mine.")[0].messages[0]["content"] == "Mine."


def test_tool_n1_prompt_holds_the_tools_once():
    env = started(load_tasks([N1]), rewards=[])
    observation, score, terminated, *_ = env.step(
        f"<think></think><tool_call>{json.dumps(N1['answer'])}</tool_call>"
    )
    system, *turns, _ = observation["messages"]
    assert system["content"].startswith("Pick tools.\n")
    assert (
        '<tools>\n{"type": "function", "function": {"name": "f", "parameters": {}}}\n</tools>'
        in system["content"]
    )
    assert [turn["role"] for turn in turns] == ["user", "assistant", "tool", "assistant", "user"]
    assert turns[1]["content"] == '{"name": "f"}'
    assert ("tools" in observation, score, terminated) == (False, 1, True)


def test_tool_n1_takes_a_template_and_an_empty_tool_list():
    (task,) = load_tasks([{**N1, "tools": [], "answer": []}], prompt_template="[{tools}] {x}")
    assert task.messages[0]["content"] == "Pick tools.\n[] {x}"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1], "must be an object"),
        ({"text": "a"}, "needs one of the fields"),
        ({"question": "Q"}, "no `answer`"),
        ({"question": "Q", "answer": " "}, "an answer must be text"),
        ({"question": "Q", "answers": []}, "is empty"),
        ({"messages": []}, "one or more"),
        ({"messages": [{"role": "usr", "content": "a"}]}, "Did you mean 'user'"),
        ({"messages": [{"role": "user", "content": 5}]}, "must be text"),
        (
            {"messages": [{"role": "user", "content": "a"}], "reward": ["x"]},
            "Did you mean 'rewards'",
        ),
        ({**N1, "answer": "{"}, "ground truth"),
        ({**N1, "conversations": [{"from": "robot", "value": "a"}]}, "unknown speaker 'robot'"),
    ],
)
def test_bad_row_is_reported_with_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=f"t.jsonl:2: .*{message}"):
        load_tasks(write_lines(tmp_path / "t.jsonl", [ROWS[0], row]))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.jsonl", b'\n{"question": \n', "t.jsonl:2: "),
        ("t.jsonl", b"\n", "no tasks"),
        ("t.jsonl", "{}".encode("utf-16"), "not UTF-8"),
        ("t.json", b'[\n{"question": "a",\n"answer": "b"},\n{"question": "a"}]', "t.json:4: "),
        ("t.json", b'[\n{},\n{"a" 1}]', "t.json:3: "),
        ("t.csv", b'question,answer\n"a\nb",1\nc,1,000\n', "t.csv:4: more cells"),
        ("t.csv", b'question,answer\n"a,1\nb,2\n', "t.csv:2: "),
        ("t.csv", b"a,b\n1,2\n", "no header"),
    ],
)
def test_bad_file_is_reported(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        load_tasks(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("simpleqa/simple_qa_test_set.csv", 4326),
        ("simpleqa/simpleqa_verified.csv", 1000),
        ("simpleqa/train.jsonl", 500),
        ("simpleqa/cited_questions.jsonl", 134),
        ("wikipedia/questions.jsonl", 1390),
        ("tool_calls/tool_n1_raw.json", 220),
        ("tool_calls/tool_n1.parquet", 220),
        ("tool_calls/bfcl/BFCL_v4_simple_python.json", 400),
        ("tool_calls/bfcl/BFCL_v4_parallel.json", 200),
        ("tool_calls/bfcl/BFCL_v4_irrelevance.json", 240),
    ],
)
def test_public_task_file_loads_whole(name, count):
    assert len(started(load_tasks(shared(name)), rewards=[]).tasks) == count


def test_answers_stay_text(tmp_path):
    answers = ["007", "None", "1e5", "NaN", "TRUE", "1.10", "[1]"]
    (tmp_path / "t.csv").write_text("question,answer\n" + "".join(f"Q,{one}\n" for one in answers))
    assert [task.metadata["expected_answer"] for task in load_tasks(tmp_path / "t.csv")] == answers


def test_list_in_a_cell_is_read_or_refused_and_never_misread():
    def answers(cell):
        return load_tasks([{"question": "Q", "answers": cell}])[0].metadata["expected_answer"]

    assert answers('["a", "b"]') == answers("['a', 'b']") == ["a", "b"]
    with pytest.raises(InputError, match="JSON list"):
        answers("['a' 'b']")


@pytest.mark.parametrize("as_dataset", [False, True])
def test_g9_nulls_that_arrow_fills_in_are_not_arguments_or_metadata(tmp_path, as_dataset):
    message = {"role": "user", "content": "a"}
    rows = [
        {**N1, "conversations": N1["conversations"][:1]},
        {
            **N1,
            "conversations": N1["conversations"][:1],
            "answer": [{"name": "f", "arguments": {"y": 2}}],
        },
        {"messages": [message], "metadata": {"a": 1}},
        {"messages": [{**message, "name": "me"}], "metadata": {"b": [{"c": 1}, {"d": 2}]}},
    ]
    table = pyarrow.Table.from_struct_array(pyarrow.array(rows))
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    assert load_tasks(
        datasets.Dataset(table) if as_dataset else tmp_path / "t.parquet"
    ) == load_tasks(rows)


@pytest.mark.parametrize(
    ("prompt_type", "score"), [(None, 0), ("qwen", 0), ("qwen_partial_reason", 0.8)]
)
def test_verl_rows_prompt_type_picks_the_variant(prompt_type, score):
    row = {
        "prompt": [{"role": "user", "content": "Go."}],
        "data_source": "toolcall",
        "reward_model": {"ground_truth": json.dumps(json.dumps(N1["answer"]))},
        "extra_info": {"prompt_type": prompt_type},
    }
    assert started(load_tasks([row]), rewards=[]).step(call("f", x=1))[1] == score
    assert started(load_tasks([row]), rewards=[]).step(call("f", x=1) + "<think></think>")[1] == 1


def test_bfcl_answers_are_found_beside_the_file_by_id(tmp_path):
    function = {
        "name": "f",
        "parameters": {"type": "dict", "properties": {"type": {"type": "float"}}},
    }
    rows = [
        {"id": name, "question": [[{"role": "user", "content": "Go."}]], "function": [function]}
        for name in "ab"
    ]
    write_lines(tmp_path / "t.json", rows)
    with pytest.raises(InputError, match=r"t.json:1: .*possible_answer"):
        load_tasks(tmp_path / "t.json")
    (tmp_path / "possible_answer").mkdir()
    answers = [
        {"id": name, "ground_truth": [{"f": {"type": [value]}}]}
        for name, value in (("b", 2.0), ("a", 1.0))
    ]
    write_lines(tmp_path / "possible_answer" / "t.json", answers)
    observation, score, *_ = started(load_tasks(tmp_path / "t.json"), rewards=[]).step(
        call("f", type=1)
    )
    assert score == 1
    assert observation["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"type": {"type": "number"}},
    }
