import json
import threading

import pytest

from fakes import call, chat_reply, http_server, make_env, play, started, task
from tool_env import load_project, persona


async def twice(args, messages):
    return "Sure?" if len(messages) == 2 else None


@pytest.mark.parametrize(
    ("max_turns", "ending"), [(2, (True, False, "answered")), (1, (False, True, "max_turns"))]
)
def test_user_answers_a_reply_without_a_call_until_it_gives_none(max_turns, ending):
    env = started(user=twice, max_turns=max_turns)
    steps = [env.step("Three.") for _ in range(max_turns)]
    assert steps[0][0]["messages"][-1] == {"role": "user", "content": "Sure?"}
    assert (*steps[-1][2:4], steps[-1][4]["stop_reason"]) == ending
    assert steps[-1][1] == len("Three.")


@pytest.mark.parametrize(
    "user", [lambda a, m: 1 / 0, lambda a, m: 5, lambda a, m: threading.Event().wait(1)]
)
def test_user_that_fails_leaves_the_episode_unscored(smol, user):
    trajectory, _ = play(smol, ["3"], make_env(user=user, tool_timeout=0.05))
    assert trajectory.reward is None
    assert trajectory.error.startswith("SimulatedUserError")


def test_persona_hears_only_what_is_said_aloud():
    seen, said = [], ["And 2 + 2?", "Thanks! [END]"]
    with http_server(lambda _, body: seen.append(body) or chat_reply(said.pop(0))) as url:
        env = started(
            [task(metadata={"persona": "A {curious} child."})],
            user=persona(url, "actor"),
            max_turns=9,
        )
        steps = [
            env.step(one)
            for one in (call("add", a=1, b=2), "<think>Easy.</think>3 <|im_end|>", "4")
        ]
    assert [step[2] for step in steps] == [False, False, True]
    system, _, *rest = seen[1]["messages"]
    assert "A {curious} child." in system["content"]
    assert [one["role"] for one in rest] == ["assistant", "user", "assistant", "user"]
    assert [rest[0]["content"], json.loads(rest[1]["content"])] == [
        "What is 1 + 2?",
        "3 <|im_end|>",
    ]
    assert "<|im_end|>" not in rest[1]["content"]


def test_project_names_its_user(project):
    (project / "env.py").write_text("def customer(args, messages): return 'More.'")
    env = load_project(project, ["rollout.user=customer"]).env()
    env.reset()
    assert env.step("3")[0]["messages"][-1]["content"] == "More."
    with pytest.raises(ValueError, match="Did you mean 'customer'"):
        load_project(project, ["rollout.user=custmer"])
