import pickle

import cloudpickle
import gymnasium as gym
import pytest

from fakes import call, results, shared, write_lines
from tool_env import InputError, load_project

TOOLS = '''
from tool_env import tool
from tables import FACTOR

@tool
def scale(n: int) -> dict:
    """Scale a number."""
    return [n * FACTOR]
'''
REWARDS = """
from tool_env import RewardArgs, reward
from tool_env.rewards import tool_n1

@reward
def accuracy(args: RewardArgs, messages: list) -> float:
    return float(args.metadata["expected_answer"] in messages[-1]["content"])

@reward(weight=0.5)
def brevity(args: RewardArgs, messages: list) -> float:
    return 1.0
"""


def with_code(folder, factor=10):
    (folder / "tables.py").write_text(f"FACTOR = {factor}")
    (folder / "env.py").write_text(TOOLS)
    (folder / "rewards.py").write_text(REWARDS)
    return folder


def ending(project, *overrides):
    env = load_project(project, overrides).env()
    env.reset(options={"task": 0})
    _, score, _, _, info = env.step("It is 3.")
    return score, info["rewards"]


def test_rnow_config_loads_unchanged():
    project = load_project(shared("simpleqa/config.yml"))
    config = project.config
    assert (len(project.tasks), config.data.group_size, config.sampling.max_tokens) == (
        500,
        16,
        4096,
    )
    assert config.labels["dataset_name"] == "simpleqa"


def test_projects_own_code_is_found_and_comes_before_the_built_in(project):
    env = gym.make("tool_env/ToolUse-v0", config=with_code(project) / "config.yml", max_turns=9)
    env.reset()
    assert results(env, call("scale", n=2)) == ["[20]"]
    assert ending(project) == (1.5, {"accuracy": 1, "brevity": 1})
    assert "rewards.py:5: this accuracy is used in place" in load_project(project).notes[0]


def test_each_load_gets_its_own_modules_and_can_be_pickled(project):
    first, second = (load_project(with_code(project, factor)).tools[0] for factor in (2, 3))
    assert (pickle.loads(pickle.dumps(first))(1), second(1)) == ([2], [3])


def test_state_class_that_refers_to_itself_can_be_pickled(project):
    (project / "tools.py").write_text(
        "from tool_env import tool\nclass Base:\n    @tool\n    def size(self, n: int = 2): return n\n"
        "class Box(Base):\n    @tool\n    def twice(self, n: int = 3): return Box.size(self, n) * 2"
    )
    env = cloudpickle.loads(cloudpickle.dumps(load_project(project).env()))
    env.reset()
    assert results(env, call("size") + call("twice")) == ["2", "6"]
    env.close()


def test_config_picks_and_weighs_rewards_and_a_row_can_still_name_others(project):
    assert ending(with_code(project), "rewards={brevity: 3}") == (3, {"brevity": 1})
    write_lines(
        project / "train.jsonl", [{"question": "?", "answer": "3", "rewards": ["accuracy"]}]
    )
    assert ending(project, "rewards={brevity: 3}") == (1, {"accuracy": 1})


def test_overrides_and_yaml_habits(project):
    (project / "config.yml").write_text("\ufeffrollout:\ntrainer:\n  learning_rate: 1e-5\n")
    config = load_project(
        project, ["rollout.tool_timeout=null", "rollout.thinking_mode=disabled"]
    ).config
    assert (config.trainer.learning_rate, config.rollout.tool_timeout) == (1e-5, None)
    assert config.chat_template_kwargs == {"enable_thinking": False}
    with pytest.raises(
        InputError, match=r"--set rollout.max_turn: .* Did you mean 'rollout.max_turns'"
    ):
        load_project(project, ["rollout.max_turn=2"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("config.yml", "data:\n  grup_size: 2", r"config.yml:2: .*Did you mean 'data.group_size'"),
        ("config.yml", "\nmax_turns: 2", r"config.yml:2: .*Did you mean 'rollout.max_turns'"),
        (
            "config.yml",
            "rollout:\n  max_turns: lots",
            r"config.yml:2: `rollout.max_turns` is 'lots'",
        ),
        ("config.yml", "rollout:\n  max_turns: yes", r"config.yml:2: `rollout.max_turns` is True"),
        ("config.yml", "rollout:\n  thinking_mode: hard", r"config.yml:2: .*'disabled'"),
        ("config.yml", "data:\n\tgroup_size: 2", r"config.yml:2: this is not valid YAML"),
        ("config.yml", "data: {}\ndata: {}", r"config.yml:2: `data` is given twice"),
        ("config.yml", "a: &a [*a]", r"config.yml:1: a config holds at most"),
        ("config.yml", "- a", r"config.yml:1: "),
        ("config.yml", "data:\n  train_file: none.csv", r"config.yml:2: .*no such file"),
        ("config.yml", "rewards:\n  acuracy: 1", r"config.yml:2: .*Did you mean 'accuracy'"),
        ("config.yml", "tools:\n  wikipedia:\n    index: none", r"config.yml:2: .*tool-env index"),
        (
            "config.yml",
            "tools:\n  wikipedia:\n    api: http://127.0.0.1",
            r"config.yml:2: .*contact",
        ),
        (
            "train.jsonl",
            '\n{"messages": [{"role": "user", "content": "a"}]}',
            "train.jsonl:2: .*no reward",
        ),
        (
            "train.jsonl",
            '\n{"question": "a", "answer": "b", "rewards": ["x"]}',
            "train.jsonl:2: unknown reward",
        ),
        ("tools.py", "\ndef f(:", r"tools.py:2: SyntaxError"),
        ("env.py", "\nimport absent", r"env.py:2: ModuleNotFoundError"),
        ("env.py", "\nfrom rnow.core import tool", r"env.py:2: write `from tool_env import"),
        ("env.py", "from tool_env import tool\n@tool\ndef f(*a): ...", r"env.py:2: tool 'f'"),
        (
            "rewards.py",
            "from tool_env import reward\n@reward\ndef f(a): ...",
            r"rewards.py:2: reward 'f'",
        ),
    ],
)
def test_mistake_is_reported_with_its_file_and_line(project, name, text, message):
    (project / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_project(project)


def test_held_out_tasks_are_the_same_in_any_order_and_repeats_stay_together(project):
    rows = [{"question": f"Q{n % 50}", "answer": "a"} for n in range(100)]

    def questions(split):
        tasks = load_project(project, ["data.val_split=0.2"]).env(split).tasks
        return sorted(task.messages[-1]["content"] for task in tasks)

    write_lines(project / "train.jsonl", rows)
    train, held = questions("train"), questions("eval")
    assert (len(train), len(held), set(train) & set(held)) == (80, 20, set())
    write_lines(project / "train.jsonl", rows[::-1])
    assert questions("eval") == held


def test_eval_file_is_checked_and_a_missing_split_is_named(project):
    with pytest.raises(InputError, match=r"set data\.eval_file or data\.val_split"):
        load_project(project).env("eval")
    write_lines(project / "eval.jsonl", [{"question": "Q"}])
    with pytest.raises(InputError, match=r"eval\.jsonl:1: "):
        load_project(project, ["data.eval_file=eval.jsonl"])
