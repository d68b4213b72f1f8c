import json

import pytest

from fakes import shared, started, write_lines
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
    ],
)
def test_public_task_file_loads_whole(name, count):
    assert len(started(load_tasks(shared(name)), rewards=[]).tasks) == count
